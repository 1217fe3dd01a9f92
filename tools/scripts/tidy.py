"""Runs clang-tidy on C++ sources, a folder at a time as the build compiles them."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
DECLARATION = re.compile(r"^\s*(?:using [\w:]*::(\w+);|namespace (\w+) =)", re.MULTILINE)
# Clang objects to a deprecated call inside GCC 12's std::stable_sort, and to GCC's precompiled
# header. The build itself fails on any deprecated call that is ours.
TIDY = [
    *("clang-tidy-22", "--quiet", "-p", str(BUILD), f"--config-file={BUILD.parent}/.clang-tidy"),
    # The units themselves include sources, so only what they include is reported on.
    *("--line-filter", json.dumps([{"name": suffix} for suffix in (".cc", ".h", ".cuh")])),
    *("--extra-arg=-Wno-deprecated-declarations", "--extra-arg=-Wno-ignored-gch"),
]


def units_by_source() -> dict[Path, Path]:
    """The file that the build compiles for each source."""
    units: dict[Path, Path] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        included = re.findall(r'#include "(.+)"', unit.read_text()) if unit.suffix == ".cxx" else []
        for source in [unit, *map(Path, included)]:
            units.setdefault(source, unit)
    return units


def findings_in(unit: Path) -> str:
    result = subprocess.run([*TIDY, unit], capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else f"{unit}:\n{result.stdout}{result.stderr}"


def unused_names(source: Path) -> str:
    """clang-tidy looks for these only in the file that is compiled, not in those it includes."""
    text = source.read_text()
    names = [using or alias for using, alias in DECLARATION.findall(text)]
    unused = [name for name in names if len(re.findall(rf"\b{name}\b", text)) == 1]
    return "".join(f"{source}: error: '{name}' is declared and never used\n" for name in unused)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    sources = [source.resolve() for source in parser.parse_args().sources]
    units = units_by_source()
    if unbuilt := [str(source) for source in sources if source not in units]:
        parser.error(f"no target compiles {', '.join(unbuilt)}; list it in a CMakeLists.txt")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(findings_in, sorted({units[source] for source in sources})))
    findings += "".join(map(unused_names, sources))
    print(findings, end="", file=sys.stderr)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
