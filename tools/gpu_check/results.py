"""Reads what a training run wrote, and compares it with what was expected."""

import array
import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from gpu_check.commands import Failure

METRICS = "metrics.jsonl"
GRADIENTS = "gradients.safetensors"
# For a gradient that is mathematically zero.
GRADIENT_FLOOR = 1e-6
# AdamW magnifies rounding, so later losses are compared only by the mean of the last few.
EXACT_STEPS = 10
LAST_STEPS = 20


@dataclass(frozen=True)
class Tolerance:
    loss: float  # of the value
    gradient: float  # of a tensor's largest entry


# Those of tests/fixtures/README.md.
EXACT = Tolerance(loss=2e-5, gradient=5e-5)
ROUNDED = Tolerance(loss=0.02, gradient=0.05)


def output_flags(folder: Path) -> list[str | Path]:
    return ["--metrics", folder / METRICS, "--save-gradients", folder / GRADIENTS]


def read_metric(folder: Path, name: str) -> list[float]:
    return [json.loads(line)[name] for line in (folder / METRICS).read_text().splitlines()]


def read_gradients(folder: Path) -> dict[str, list[float]]:
    """All are f32."""
    data = (folder / GRADIENTS).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    body = data[start:]
    return {
        name: array.array("f", body[slice(*entry["data_offsets"])]).tolist()
        for name, entry in header.items()
    }


def largest_difference(what: str, actual: list[float], expected: list[float]) -> float:
    if len(actual) != len(expected):
        raise Failure(f"{what} has {len(actual)} values instead of {len(expected)}")
    if not all(map(math.isfinite, actual)):
        raise Failure(f"{what} is not finite")
    return max(abs(a - b) for a, b in zip(actual, expected, strict=True))


def compare_losses(losses: list[float], expected: list[float], tolerance: Tolerance) -> str:
    """Says how close they are, or raises Failure."""
    if len(losses) != len(expected):
        raise Failure(f"it took {len(losses)} steps instead of {len(expected)}")
    first, wanted = losses[:EXACT_STEPS], expected[:EXACT_STEPS]
    error = largest_difference("the loss", first, wanted) / min(wanted)
    if error > tolerance.loss:
        raise Failure(f"the losses are {first} instead of {wanted}")
    if len(losses) <= EXACT_STEPS:
        return f"losses within {error:.1e}"
    last, wanted_last = (statistics.fmean(each[-LAST_STEPS:]) for each in (losses, expected))
    if not abs(last - wanted_last) <= ROUNDED.loss * wanted_last:
        raise Failure(f"the loss ends at {last:.3f} instead of {wanted_last:.3f}")
    return f"the loss ends at {last:.3f} for {wanted_last:.3f}, first losses within {error:.1e}"


def compare_gradients(actual: Path, expected: Path, tolerance: Tolerance) -> str:
    """Likewise, for the first step's gradients in two folders."""
    gradients = read_gradients(actual)
    worst = 0.0
    for name, wanted in read_gradients(expected).items():
        what = f"the gradient of {name}"
        magnitude = max(*map(abs, wanted), GRADIENT_FLOOR / tolerance.gradient)
        error = largest_difference(what, gradients.get(name, []), wanted) / magnitude
        if error > tolerance.gradient:
            raise Failure(f"{what} is off by {error:.2g}, over {tolerance.gradient:g}")
        worst = max(worst, error)
    return f"gradients within {worst:.1e}"
