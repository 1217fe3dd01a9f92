"""Writes a folder with all that the checks need on a machine that has no meshc."""

import json
import shutil
import tempfile
from pathlib import Path

from gpu_check.cases import CPU_MODELS, CPU_TRAINING, programs
from gpu_check.commands import Failure, execute
from gpu_check.results import GRADIENTS, METRICS, output_flags

TOOLS = Path(__file__).resolve().parent.parent
FIXTURE = TOOLS.parent / "tests/fixtures/gpt2"
MOST_BYTES = 50 << 20
# Only a hang takes this long.
SECONDS = 600


def write_programs(folder: Path, meshc: Path, arch: str, scratch: Path) -> None:
    """Bundles differ only in program.cu, so one copy of the rest is kept, and built once."""
    (folder / "programs").mkdir()
    bundle = folder / "bundle"
    for name, flags in programs(FIXTURE).items():
        target = ["--target", "cuda", "--arch", arch, "--emit", "bundle"]
        execute([meshc, "build", "gpt2", *flags, *target, "-o", bundle], scratch / "log", SECONDS)
        shutil.copy(bundle / "program.cu", folder / f"programs/{name}.cu")
    shutil.copy(TOOLS / "gpu_check/programs.cmake", folder / "CMakeLists.txt")


def write_fixture(folder: Path) -> None:
    shutil.copytree(FIXTURE, folder / "fixture")
    for run in json.loads((FIXTURE / "expected.json").read_text())["runs"]:
        expected = folder / "expected" / run["optimizer"]
        expected.mkdir(parents=True)
        shutil.copy(FIXTURE / GRADIENTS, expected)
        lines = [json.dumps({"loss": loss}) + "\n" for loss in run["losses"]]
        (expected / METRICS).write_text("".join(lines))


def record_cpu_runs(folder: Path, meshc: Path, scratch: Path) -> None:
    for name, flags in CPU_MODELS.items():
        expected = folder / "expected" / name
        expected.mkdir(parents=True)
        execute([meshc, "build", "gpt2", *flags, "-o", scratch / name], scratch / "log", SECONDS)
        execute([scratch / name, *CPU_TRAINING, *output_flags(expected)], scratch / "log", SECONDS)


def write_scripts(folder: Path) -> None:
    shutil.copy(TOOLS / "gpu-check", folder)
    caches = shutil.ignore_patterns("__pycache__")
    for package in (TOOLS / "gpu_check", TOOLS / "bench/training_speed"):
        shutil.copytree(package, folder / package.name, ignore=caches)


def pack(folder: Path, meshc: Path, arch: str) -> None:
    if folder.exists():
        raise Failure(f"{folder} exists; remove it, or name a new folder")
    if shutil.which(meshc) is None:
        raise Failure(f"{meshc} is not a program; run tools/setup, or pass --meshc")
    folder.mkdir(parents=True)
    # It stays after a failure, for the sake of its log.
    scratch = Path(tempfile.mkdtemp(dir=folder))
    write_programs(folder, meshc, arch, scratch)
    write_fixture(folder)
    record_cpu_runs(folder, meshc, scratch)
    shutil.rmtree(scratch)
    write_scripts(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    if size > MOST_BYTES:
        raise Failure(f"{folder} holds {size >> 20} MiB, over the {MOST_BYTES >> 20} MiB allowed")
    print(f"packed {size / (1 << 20):.1f} MiB for {arch} into {folder}")
