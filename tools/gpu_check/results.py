"""Reads what a training run wrote, and compares it with what was expected."""

import array
import json
import math
from dataclasses import dataclass
from pathlib import Path

from gpu_check.commands import Failure

METRICS = "metrics.jsonl"
GRADIENTS = "gradients.safetensors"
# For a gradient that is mathematically zero.
GRADIENT_FLOOR = 1e-6


@dataclass(frozen=True)
class Tolerance:
    loss: float  # of the value
    gradient: float  # of a tensor's largest entry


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


def compare(actual: Path, expected: Path, tolerance: Tolerance) -> str:
    """Says how close the losses and the first step's gradients are, or raises Failure."""
    losses, expected_losses = read_metric(actual, "loss"), read_metric(expected, "loss")
    loss_error = largest_difference("the loss", losses, expected_losses) / min(expected_losses)
    if loss_error > tolerance.loss:
        raise Failure(f"the losses are {losses} instead of {expected_losses}")

    gradients = read_gradients(actual)
    gradient_error = 0.0
    for name, wanted in read_gradients(expected).items():
        what = f"the gradient of {name}"
        magnitude = max(*map(abs, wanted), GRADIENT_FLOOR / tolerance.gradient)
        error = largest_difference(what, gradients.get(name, []), wanted) / magnitude
        if error > tolerance.gradient:
            raise Failure(f"{what} is off by {error:.2g}, over {tolerance.gradient:g}")
        gradient_error = max(gradient_error, error)
    return f"losses within {loss_error:.1e}, gradients within {gradient_error:.1e}"
