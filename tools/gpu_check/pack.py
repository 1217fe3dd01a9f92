"""Writes a folder with all that the checks need on a machine that has no meshc."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from gpu_check.checks import Check
from gpu_check.commands import Failure
from gpu_check.packer import Packer
from gpu_check.programs import CHECKOUT

TOOLS = CHECKOUT / "tools"
# The names of the checks that a pack holds. It is written last.
CONTENTS = "checks.json"
MOST_BYTES = 50 << 20


def find_shakespeare() -> Path | None:
    if named := os.environ.get("MESHC_SHAKESPEARE"):
        return Path(named)
    beside = CHECKOUT.parent / "shared/data/text/tinyshakespeare.txt"
    return beside if beside.is_file() else None


def read_manual() -> bytes:
    """Real text that every checkout has."""
    return b"".join(page.read_bytes() for page in sorted((CHECKOUT / "docs").rglob("*.md")))


def write_scripts(folder: Path) -> None:
    shutil.copy(TOOLS / "gpu-check", folder)
    shutil.copy(TOOLS / "gpu_check/programs.cmake", folder / "CMakeLists.txt")
    caches = shutil.ignore_patterns("__pycache__")
    for package in (TOOLS / "gpu_check", TOOLS / "bench/training_speed"):
        shutil.copytree(package, folder / package.name, ignore=caches)


def pack(folder: Path, checks: list[Check], meshc: Path, arch: str, text: Path | None) -> None:
    if folder.exists():
        raise Failure(f"{folder} exists; remove it, or name a new folder")
    if (found := shutil.which(meshc)) is None:
        raise Failure(f"{meshc} is not a program; run tools/setup, or pass --meshc")
    text = text or find_shakespeare()
    if text and not (text.is_file() and text.stat().st_size < MOST_BYTES // 2):
        raise Failure(f"{text} is not a file under {MOST_BYTES >> 21} MiB; pass another as --text")
    folder.mkdir(parents=True)
    (folder / "text.txt").write_bytes(text.read_bytes() if text else read_manual())
    with tempfile.TemporaryDirectory() as scratch:
        packer = Packer(folder, Path(scratch), Path(found).absolute(), arch)
        for check in checks:
            check.pack(packer)
    write_scripts(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    if size > MOST_BYTES:
        raise Failure(f"{folder} holds {size >> 20} MiB, over the {MOST_BYTES >> 20} MiB allowed")
    (folder / CONTENTS).write_text(json.dumps([check.name for check in checks]))
    print(f"packed {size / (1 << 20):.1f} MiB for {arch} into {folder}")
    print(f"its text is {text or 'the manual; name Tiny Shakespeare with --text'}")
