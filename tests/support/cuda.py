"""Builds a model for the CUDA emulator."""

import os
import shutil
from pathlib import Path

import pytest

from support.commands import build, run
from support.paths import MESHC, ROOT

HAS_CUDA = shutil.which("nvcc") and (MESHC.parents[1] / "lib/libmeshc_engine_cuda.a").exists()
needs_nvcc = pytest.mark.skipif(
    not HAS_CUDA and "MESHC_REQUIRE_CUDA" not in os.environ,
    reason="nvcc is not on PATH, or meshc was built without CUDA",
)


def build_emulated(model, executable: Path, *args) -> Path:
    bundle = executable.with_name(f"{executable.name}-bundle")
    build(model, bundle, *args, "--target", "cuda", "--emit", "bundle")
    run(ROOT / "tests/emulator/build", bundle, "-o", executable)
    return executable
