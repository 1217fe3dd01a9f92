"""Runs a compiled executable's evaluation and reads back its results."""

import tempfile
from pathlib import Path

import pytest

from support.commands import run
from support.compare import LOSS_TOLERANCE
from support.training import read_metrics


def evaluations(metrics: Path) -> dict[int, dict]:
    """By step. Fails the test if a step has two."""
    lines = [line for line in read_metrics(metrics) if "eval" in line]
    by_step = {line["step"]: line["eval"] for line in lines}
    assert len(by_step) == len(lines)
    return by_step


def evaluate(executable: Path, weights: Path, data: Path, *args, launcher=()) -> dict:
    metrics = Path(tempfile.mkdtemp(dir=executable.parent)) / "metrics.jsonl"
    flags = "--steps", 0, "--init", weights, "--eval-data", data, "--metrics", metrics
    run(*launcher, executable, *flags, *args)
    [(step, scores)] = evaluations(metrics).items()
    assert step == 0
    return scores


def near(scores: dict):
    return {
        name: None if value is None else pytest.approx(value, rel=LOSS_TOLERANCE, abs=1e-7)
        for name, value in scores.items()
    }
