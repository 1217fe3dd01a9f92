"""Reads the JSON reports of `meshc check`."""

import json
from pathlib import Path

from support.commands import check

# Every dimension is a multiple of 4.
SMALL_GPT2 = ("gpt2", "--set", "layers=2,d_model=32,heads=4,vocab=64,length=16,batch=8")


def codes(report: dict) -> list[str]:
    return [diagnostic["code"] for diagnostic in report["diagnostics"]]


def sole(report: dict, code: str, severity="error") -> dict:
    """The report's only diagnostic."""
    found = [(each["code"], each["severity"]) for each in report["diagnostics"]]
    assert found == [(code, severity)], report["diagnostics"]
    assert report["ok"] == (severity != "error")
    return report["diagnostics"][0]


def refusal(code: str, *command) -> dict:
    """The only diagnostic of a check that must fail."""
    return sole(check(*command, status=1), code)


def notes(diagnostic: dict) -> str:
    return "\n".join(diagnostic["notes"])


def fixes(diagnostic: dict) -> list[str]:
    return [" ".join(fix["args"]) for fix in diagnostic["fixes"]]


def apply_fixes(report: dict, *command) -> list[dict]:
    """The report after each distinct fix. Every diagnostic must have one, and each must pass."""
    assert report["diagnostics"]
    assert all(each["fixes"] for each in report["diagnostics"]), report["diagnostics"]
    offered = {tuple(fix["args"]) for each in report["diagnostics"] for fix in each["fixes"]}
    return [check(*command, *args) for args in sorted(offered)]


def assert_at(diagnostic: dict, path: Path, text: str):
    """The diagnostic shows the one line of `path` that holds `text`."""
    [(number, line)] = [
        (number, line)
        for number, line in enumerate(path.read_text().splitlines(), start=1)
        if text in line
    ]
    place = diagnostic["file"], diagnostic["line"], diagnostic["excerpt"]
    assert place == (str(path), number, line)


def check_entries(model: Path, entries: dict[str, dict]) -> dict[str, dict]:
    """A report for each set of options, through a manifest, which compiles the model only once."""
    manifest = model.with_suffix(".toml")
    with manifest.open("w") as out:
        for name, options in entries.items():
            out.write("[[check]]\n")
            for key, value in {"name": name, "model": model.name, **options}.items():
                out.write(f"{key} = {json.dumps(value)}\n")
    return {entry["name"]: entry for entry in check(manifest, status=None)["checks"]}
