"""Builds a model for the CUDA emulator."""

import shutil
from pathlib import Path

import pytest

from support.commands import build, run
from support.paths import ROOT

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")


def build_emulated(model, executable: Path, *args) -> Path:
    bundle = executable.with_name(f"{executable.name}-bundle")
    build(model, bundle, *args, "--target", "cuda", "--emit", "bundle")
    run(ROOT / "tests/emulator/build", bundle, "-o", executable)
    return executable
