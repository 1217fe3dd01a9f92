"""The manual describes every diagnostic code and flag, and its examples run."""

import re
import shlex
import subprocess
import sys

import pytest
from support.commands import meshc, run
from support.manual import BLOCK, FILE_NAME
from support.paths import MESHC, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Costs, progress, source positions and the CPU's name change without the manual being wrong.
FIGURE = re.compile(
    r"[\d.]+ (([KMG]i)?B|m?s\b)|[\d.]+%|[\d,]+ (?=calls|candidates|other|x )|\.cc[:\d]+"
    r"|(?<=cpu )\(.*\)|(?<=  loss ).* left"
)


def codes_in_source() -> set[str]:
    """A Diagnostic is built from braces that start with its code, and then its message."""
    # These two make no diagnostics, and their JSON looks alike.
    paths = (p for p in ROOT.glob("tools/*/*.cc") if p.parent.name not in ("formats", "report"))
    sources = "".join(path.read_text() for path in paths)
    positional = (
        r'\{\s*"([a-z]+(?:-[a-z]+)*)",\s*(?:say\(|"[^"]* |message|\w+\.(?:message|what|str))'
    )
    designated = r'\.code = "([a-z-]+)"'
    return {code for form in (positional, designated) for code in re.findall(form, sources)}


def test_each_code_has_an_entry():
    page = (ROOT / "docs/reference/diagnostics.md").read_text()
    entries = re.findall(r"^### `(.+)`$", page, re.MULTILINE)
    assert set(entries) == codes_in_source()


def without_figures(line: str) -> str:
    return " ".join(FIGURE.sub("", line).split())


def assert_shows(result: subprocess.CompletedProcess[str], shown: list[str]):
    """The lines shown come in this order; "..." stands for others."""
    printed = [without_figures(line) for line in (result.stderr + result.stdout).splitlines()]
    for line in map(without_figures, shown):
        if line != "...":
            assert line in printed
            printed = printed[printed.index(line) + 1 :]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "$ meshc" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "models").symlink_to(ROOT / "models")
    for language, text in BLOCK.findall(page.read_text()):
        if name := FILE_NAME.match(text):
            (tmp_path / name[1]).write_text(text)
        elif language == "console":
            for example in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, *shown = example.splitlines()
                program, *arguments = shlex.split(command)
                if program == "meshc":
                    fails = re.search(r"error\[|^::error", example, re.MULTILINE)
                    assert_shows(meshc(*arguments, status=1 if fails else 0, cwd=tmp_path), shown)
                else:
                    program = sys.executable if program == "python3" else program
                    assert_shows(run(program, *arguments, cwd=tmp_path), shown)


def anchors(page) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme]


def test_the_flag_tables_are_current():
    run(sys.executable, ROOT / "tools/flag-tables", "--check", "--meshc", MESHC)
