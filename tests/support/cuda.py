"""Builds a model for the CUDA emulator."""

import shutil
from pathlib import Path

import pytest

from support.commands import build, run
from support.paths import MESHC, ROOT

needs_nvcc = pytest.mark.skipif(
    not shutil.which("nvcc") or not (MESHC.parents[1] / "lib/libmeshc_runtime_cuda.a").exists(),
    reason="nvcc is not on PATH, or meshc was built without CUDA",
)


def build_emulated(model, executable: Path, *args) -> Path:
    bundle = executable.with_name(f"{executable.name}-bundle")
    build(model, bundle, *args, "--target", "cuda", "--emit", "bundle")
    run(ROOT / "tests/emulator/build", bundle, "-o", executable)
    return executable
