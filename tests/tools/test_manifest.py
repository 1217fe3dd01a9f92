"""Many checks in one TOML file."""

import json
import shutil

import pytest
from support.commands import check, meshc
from support.paths import ROOT, TWO_LAYER
from support.reports import SMALL_GPT2, assert_at, codes, notes, sole

SMALL = """\
[[check]]
name = "small"
model = "gpt2"
set = { layers = 2, d_model = 32, heads = 4, vocab = 64, length = 16, batch = 8 }
"""
BUDGETED = SMALL + 'mesh = "batch:2,model:2"\nmemory-limit = "1GiB"\n'
GPT2 = '[[check]]\nmodel = "gpt2"\n'


@pytest.fixture
def manifest(tmp_path):
    def write(text: str | bytes):
        path = tmp_path / "layouts.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def entry(name: str, *lines: str) -> str:
    return SMALL.replace('"small"', f'"{name}"') + "".join(f"{line}\n" for line in lines)


def test_the_projects_own_manifest_passes():
    report = check(ROOT / "models/layouts.toml", "--strict")
    assert len(report["checks"]) > 1


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (['mesh = "x:2"', 'layout = "d_ff:x"'], "--mesh x:2 --layout d_ff:x"),
        (["devices = 8", "model-parallelism = 2"], "--devices 8 --model-parallelism 2"),
        (
            ['mesh = "model:3"', 'pad = ["vocab", "heads", "d_ff"]'],
            "--mesh model:3 --pad vocab,heads,d_ff",
        ),
        (['optimizer = "sgd"', 'target = "cuda"'], "--optimizer sgd --target cuda"),
        (['mesh = ""', 'layout = ""', "strict = true"], "--mesh= --layout= --strict"),
    ],
)
def test_keys_are_the_options(manifest, lines, options):
    [report] = check(manifest(entry("small", *lines)))["checks"]
    assert report == {"name": "small", **check(*SMALL_GPT2, *options.split())}


def test_every_entry_is_checked_and_a_failure_points_at_its_own(manifest):
    path = manifest(
        entry("uneven", 'mesh = "batch:3"')
        + entry("fine", 'mesh = "batch:2"')
        + entry("large", 'memory-limit = "1KiB"')
        + entry("idle", 'mesh = "spare:2"', "strict = true")
    )
    report = check(path, status=1)
    assert [(each["name"], codes(each)) for each in report["checks"]] == [
        ("uneven", ["not-divisible"]),
        ("fine", []),
        ("large", ["memory-limit"]),
        ("idle", ["idle-mesh-dimension"]),
    ]
    places = [(each["file"], each["line"]) for each in report["diagnostics"]]
    assert places == [(str(path), 1), (str(path), 11), (str(path), 16)]
    assert f"(from mesh in {path})" in notes(report["diagnostics"][0])

    verdicts = [line.split()[0] for line in meshc("check", path, status=1).stdout.splitlines()]
    assert verdicts == ["FAILED", "ok", "FAILED", "FAILED"]


def test_a_change_that_adds_a_collective_fails(manifest):
    before = check(*SMALL_GPT2, "--mesh", "x:2,y:2", "--layout", "batch:x")
    budget = sum(call["bytes"] * call["count"] for call in before["collectives"])
    path = manifest(
        entry("small", 'mesh = "x:2,y:2"', 'layout = "batch:x"', f"communication-limit = {budget}")
    )
    assert check(path)["ok"]
    after = check(path, "--layout", "batch:x,memory_length:y", status=1)
    assert codes(after) == ["communication-limit"]


def test_paths_are_relative_to_the_manifest(manifest, tmp_path):
    (tmp_path / "my models").mkdir()
    model = shutil.copy(TWO_LAYER, tmp_path / "my models")
    (tmp_path / "my models/config.json").write_text(json.dumps({"n_layer": 1}))
    path = manifest(
        f'{GPT2}config = "my models/config.json"\n'
        '[[check]]\nmodel = "my models/two_layer.cc"\nset = { batch = 3 }\n'
    )
    configured, uneven = check(path, status=1)["checks"]
    assert configured["parameters"] == check("gpt2", "--set", "layers=1")["parameters"]
    error = sole(uneven, "not-divisible")
    assert error["file"] == model
    assert f"{path}:4" in notes(error)


def test_a_missing_model_fails_only_its_entry(manifest):
    report = check(manifest('[[check]]\nmodel = "absent.cc"\n' + SMALL), status=1)
    assert [codes(each) for each in report["checks"]] == [["file"], []]


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param("\ufeff" + BUDGETED, id="byte-order mark"),
        pytest.param(BUDGETED.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("[[check]]\n" + "\n".join(BUDGETED.splitlines()[:0:-1]), id="key order"),
        pytest.param(
            BUDGETED.replace('"', "'").replace("\n", "  # caf\u00e9\n\n"), id="quotes and comments"
        ),
    ],
)
def test_another_spelling_reads_the_same(manifest, variant):
    assert check(manifest(variant)) == check(manifest(BUDGETED))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('memory_limit = "1GiB"', "did you mean 'memory-limit'?"),
        ('communication-limt = "1GiB"', "did you mean 'communication-limit'?"),
        ('format = "json"', "unknown key 'format'"),
        ('memory-limit = "lots"', "memory-limit"),
        ('memory-limit = ""', "memory-limit"),
        ("memory-limit = nan", "memory-limit"),
        ("memory-limit = false", "must be a string or a number"),
        ("devices = 0", "devices"),
        ('strict = "yes"', "true or false"),
        ('target = "tpu"', "tpu"),
        ("mesh = batch:2", "not valid TOML"),
        ('mesh = "batch:2', "not valid TOML"),
        ("model = 'gpt2'", "not valid TOML"),
        ("[[checks]]", "unknown key 'checks'"),
    ],
)
def test_a_fault_names_file_and_line(manifest, line, reason):
    path = manifest(f"{GPT2}{line}\n")
    error = sole(check(path, status=1), "manifest")
    assert_at(error, path, line)
    assert reason in error["message"] + notes(error)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no entry"),
        ("# nothing yet\n", "no entry"),
        ("check = []\n", "[[check]]"),
        ('[check]\nmodel = "gpt2"\n', "[[check]]"),
        ('[[check]]\nmesh = "x:2"\n', "no 'model'"),
        (GPT2 + 'mesh = "x:2"\ndevices = 2\n', "keep one"),
        (GPT2 + "model-parallelism = 2\n", "needs --devices"),
        (SMALL + SMALL, "two entries are named 'small'"),
        (GPT2.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_manifest_that_cannot_mean_what_it_says(manifest, text, reason):
    path = manifest(text)
    error = sole(check(path, status=1), "manifest")
    assert error["file"] == str(path)
    assert reason in error["message"]


def test_a_missing_manifest(tmp_path):
    error = sole(check(tmp_path / "absent.toml", status=1), "manifest")
    assert "No such file" in error["message"]


def test_a_flag_may_be_a_boolean_and_a_comment_may_hold_dots(manifest):
    entry = '[[check]]\nmodel = "t5"\nset = {{ tied = {} }} # ' + "." * 70
    tied, untied, text = (
        meshc("check", manifest(entry.format(value)), "--format", "json").stdout
        for value in ("true", "false", '"False"')
    )
    assert tied != untied == text
