"""Comparisons at the tolerances of tests/fixtures/README.md."""

from collections import Counter

import numpy as np

from support.training import Tensors, Training

LOSS_TOLERANCE = 2e-5  # of the value
TENSOR_TOLERANCE = 5e-5  # of the largest entry
TENSOR_FLOOR = 1e-6  # for a tensor that is mathematically zero
NARROW_LOSS_TOLERANCE = 0.02  # in bf16 and f16
NARROW_TENSOR_TOLERANCE = 0.05


def assert_scalars_close(actual, expected, what="losses"):
    np.testing.assert_allclose(actual, expected, rtol=LOSS_TOLERANCE, equal_nan=False, err_msg=what)


def shapes(tensors: Tensors) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def assert_tensors_close(actual: Tensors, expected: Tensors, tolerance=TENSOR_TOLERANCE):
    assert shapes(actual) == shapes(expected)
    faults = []
    for name, tensor in sorted(expected.items()):
        error = np.abs(actual[name] - tensor).max()
        allowed = max(tolerance * np.abs(tensor).max(), TENSOR_FLOOR)
        if not error <= allowed:
            faults.append(f"{name} is off by {error:.3g}, over {allowed:.3g}")
    assert not faults, "\n".join(faults)


def assert_tensors_identical(actual: Tensors, expected: Tensors):
    assert shapes(actual) == shapes(expected)
    differing = [name for name in expected if actual[name].tobytes() != expected[name].tobytes()]
    assert not differing


def assert_same_training(actual: Training, expected: Training):
    assert_tensors_close(actual.gradients, expected.gradients)
    assert_scalars_close(actual.losses, expected.losses)
    assert_scalars_close(actual.norms, expected.norms, "gradient norms")


def assert_close_in_16_bits(actual: Training, losses, gradients: Tensors):
    np.testing.assert_allclose(actual.losses, losses, rtol=NARROW_LOSS_TOLERANCE, equal_nan=False)
    assert_tensors_close(actual.gradients, gradients, NARROW_TENSOR_TOLERANCE)


def count_collectives(report: dict) -> Counter:
    """Calls by kind, axes, elements and bytes, from `meshc check` or from --stats."""
    calls = Counter()
    for entry in report["collectives"]:
        key = entry["kind"], tuple(entry["axes"]), entry["elements"], entry["bytes"]
        calls[key] += entry["count"]
    return calls


def assert_report_describes_run(report: dict, training: Training):
    assert report["memory"]["peak"] == training.stats["arena_bytes"]
    assert count_collectives(report) == count_collectives(training.stats)


def assert_report_covers_gpu(report: dict, training: Training):
    """The emulator counts each cudaMalloc, and what users have seen NCCL take. It has no context,
    so that share of the reserve must be left: 1 GiB, less cuBLASLt's 32 MiB."""
    left = report["memory"]["peak"] - training.stats["gpu_bytes"]
    assert left >= 2**30 - 2**25 if report["collectives"] else left == 2**30 - 2**25
    assert count_collectives(report) == count_collectives(training.stats)
