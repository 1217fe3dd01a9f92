"""What both frameworks' models take: random batches, T5's buckets and Llama's rotations."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from training_speed.workloads import ROPE_THETA, Sizes, Workload

NO_LABEL = -100
PADDING = 0
BUCKETS = 32
MAX_DISTANCE = 128

Ids = NDArray[np.int64]
Batch = tuple[Ids | NDArray[np.float32], ...]


def random_batch(workload: Workload, random: np.random.Generator) -> Batch:
    """Distributed as `--data synthetic` is, so masks hide half the keys, at random."""
    sizes = workload.sizes

    def below(limit: int, columns: int = sizes.length, least: int = 0) -> Ids:
        return random.integers(least, limit, (sizes.batch, columns))

    if workload.model == "next-item":
        items = below(sizes.vocab, sizes.length + 1, least=PADDING + 1)
        return items[:, :-1], items[:, 1:]
    if workload.model == "resnet":
        # With the channels last, which is the faster order for both.
        shape = sizes.batch, sizes.length, sizes.length, 3
        return random.standard_normal(shape, np.float32), below(sizes.vocab, 1)[:, 0]
    ids = below(sizes.vocab)
    if workload.model in ("gpt2", "llama", "lstm"):
        return ids, np.pad(ids[:, 1:], ((0, 0), (0, 1)), constant_values=NO_LABEL)
    if workload.model == "t5":
        assert sizes.target_length
        labels = below(sizes.vocab, sizes.target_length)
        return ids, below(2), np.pad(labels[:, :-1], ((0, 0), (1, 0))), labels
    assert sizes.max_predictions
    spacing = (sizes.length - 1) // sizes.max_predictions + 1
    masked = np.tile(np.arange(sizes.max_predictions) * spacing, (sizes.batch, 1))
    used = masked < sizes.length
    labels = np.where(used, below(sizes.vocab, sizes.max_predictions), NO_LABEL)
    return ids, below(2), below(2), np.where(used, masked, 0), labels, below(2, 1)[:, 0]


def random_batches(workload: Workload) -> Iterator[Batch]:
    random = np.random.default_rng(0)
    while True:
        yield random_batch(workload, random)


def relative_buckets(length: int, causal: bool) -> Ids:
    """The row of T5's bias table for each query and key: exact when near, logarithmic when far."""
    back = np.arange(length)[:, None] - np.arange(length)
    distance, buckets = (back.clip(0), BUCKETS) if causal else (abs(back), BUCKETS // 2)
    exact = buckets // 2
    far = np.log(distance.clip(exact) / exact) / np.log(MAX_DISTANCE / exact) * (buckets - exact)
    bucket = np.where(distance < exact, distance, (exact + far.astype(int)).clip(0, buckets - 1))
    return bucket if causal else bucket + buckets * (back < 0)


def rotations(sizes: Sizes) -> NDArray[np.float32]:
    """The cosines and the sines, each of shape [length, 1, d_kv / 2], where 1 stands for heads."""
    half = sizes.d_kv // 2
    angles = np.arange(sizes.length)[:, None, None] * ROPE_THETA ** (-np.arange(half) / half)
    return np.array([np.cos(angles), np.sin(angles)], np.float32)
