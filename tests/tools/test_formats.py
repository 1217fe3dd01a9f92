"""SARIF, JUnit and GitHub annotations, in which a user's names stay text."""

import json
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from support.commands import check, meshc
from support.reports import SMALL_GPT2

HOSTILE = (
    "a\"'<b>&amp;]]></failure>%0A{0}[link](https://example.com),\r\n::error::forged\x1b[2J\uffffz"
)
SHOWN = "a\"'<b>&amp;]]></failure>%0A"
FILE_NAME = "50%, a:b&<c>.toml"


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """A valid entry, one with a warning, and one whose name and unknown setting are hostile."""
    path = tmp_path_factory.mktemp("formats") / FILE_NAME
    path.write_text(
        '[[check]]\nname = "valid"\nmodel = "gpt2"\n'
        '[[check]]\nname = "idle"\nmodel = "gpt2"\nmesh = "spare:2"\n'
        f'[[check]]\nname = {json.dumps(HOSTILE)}\nmodel = "gpt2"\n'
        f"set = {{ {json.dumps(SHOWN + chr(10) + '::error::forged')} = 1 }}\n"
    )
    return path


def output(manifest, form: str) -> str:
    result = meshc("check", manifest.name, "--format", form, status=1, cwd=manifest.parent)
    assert result.stderr == ""
    return result.stdout


def test_json_keeps_names_exactly(manifest):
    report = json.loads(output(manifest, "json"))
    assert [each["name"] for each in report["checks"]] == ["valid", "idle", HOSTILE]
    assert [each["ok"] for each in report["checks"]] == [True, True, False]
    assert not report["ok"]


def test_sarif(manifest):
    log = json.loads(output(manifest, "sarif"))
    assert log["version"] == "2.1.0"
    [run] = log["runs"]
    assert run["tool"]["driver"]["name"] == "meshc"
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [
        result["ruleId"] for result in run["results"]
    ]
    warning, error = run["results"]
    assert (warning["ruleId"], warning["level"]) == ("idle-mesh-dimension", "warning")
    assert "\nfix: " in warning["message"]["text"]
    assert (error["ruleId"], error["level"]) == ("unknown-name", "error")

    place = error["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w%.~-]+", place["artifactLocation"]["uri"])
    assert unquote(place["artifactLocation"]["uri"]) == FILE_NAME
    assert place["region"]["startLine"] == 8


def test_sarif_makes_no_placeholder_or_link_of_a_name(manifest):
    text = json.loads(output(manifest, "sarif"))["runs"][0]["results"][1]["message"]["text"]
    assert "{{0}}" in text
    assert "example.com" in text
    assert not re.search(r"(?<!\\)\]\(", text)


def test_junit(manifest):
    [suite] = ElementTree.fromstring(output(manifest, "junit"))
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [[child.tag for child in case] for case in suite] == [[], ["system-err"], ["failure"]]
    assert suite[2].get("name").startswith(SHOWN)
    [failure] = suite[2]
    assert failure.get("type") == "unknown-name"
    assert SHOWN in failure.get("message")
    assert SHOWN in failure.text
    assert list(failure) == []


def test_github(manifest):
    annotations = []
    for line in output(manifest, "github").splitlines():
        level, properties, message = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        pairs = [item.split("=", 1) for item in properties.split(",")]
        assert [key for key, _ in pairs] == ["file", "line", "col", "title"]
        annotations.append((level, *(unquote(value) for _, value in pairs), unquote(message)))
    warning, error = annotations
    assert warning[:3] == ("warning", FILE_NAME, "4")
    assert error[:3] == ("error", FILE_NAME, "8")
    assert error[4].startswith(SHOWN)
    assert SHOWN in error[5]


def test_text_holds_no_control_character_or_forged_line(manifest):
    result = meshc("check", manifest, status=1)
    lines = (result.stdout + result.stderr).split("\n")
    assert any(SHOWN in line for line in lines)
    assert not [line for line in lines if line.startswith("::") or re.search("[\0-\x1f]", line)]


@pytest.mark.parametrize("form", ["text", "json", "sarif", "junit", "github"])
def test_bytes_that_are_not_utf8_are_replaced(form):
    result = meshc("check", "gpt2", "--set", "caf\udce9=1", "--format", form, status=1)
    assert "caf\ufffd" in result.stdout + result.stderr


def test_a_valid_model_gives_empty_reports():
    def of(form):
        return meshc("check", *SMALL_GPT2, "--format", form).stdout

    assert json.loads(of("sarif"))["runs"][0]["results"] == []
    assert ElementTree.fromstring(of("junit")).get("failures") == "0"
    assert of("github") == ""


def test_the_keys_of_json():
    report = check(*SMALL_GPT2, "--mesh", "batch:2,spare:2")
    assert {"ok", "mesh", "parameters", "diagnostics", "memory", "collectives"} <= set(report)
    [warning] = report["diagnostics"]
    assert {"severity", "code", "message", "file", "line", "notes", "fixes"} <= set(warning)
    assert set(warning["fixes"][0]) == {"description", "args"}
    assert set(report["collectives"][0]) == {"kind", "axes", "elements", "bytes", "count"}
    kinds = {"parameters", "gradients", "optimizer", "activations", "workspace", "peak"}
    assert set(report["memory"]) == kinds
