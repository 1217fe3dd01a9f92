"""Random tensors and the sampled softmax, with the numbers of kernels/random.h at --seed 0."""

import numpy as np

from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.layers import NO_LABEL, cross_entropy
from end_to_end.random_graphs.twin.tensor import Tensor, sizes

# Each takes a list with a function of a shape for each stream, which is empty outside training.


def random_uniform(streams, dims, low, high):
    unit = streams[0](sizes(dims)) if streams else np.full(sizes(dims), 0.5)
    return Tensor(dims, unit) * (high - low) + low


def random_normal(streams, dims, mean, deviation):
    if not streams:
        return ops.constant(mean, dims)
    radius, turn = (stream(sizes(dims)) for stream in streams)
    angle = Tensor(dims, turn) * (2 * np.pi)
    return ops.cos(angle) * Tensor(dims, np.sqrt(-2 * np.log(1 - radius))) * deviation + mean


def bands(ids: range, sampler: str) -> list[range]:
    """The first id, the next 2, the next 4, and so on. The last band takes what is left."""
    found, size = [], 1
    while sampler == "log_uniform" and len(ids) >= 3 * size:
        found.append(ids[:size])
        ids, size = ids[size:], 2 * size
    return [*found, ids]


def draw_ids(streams, all_bands: list[range], count: int) -> np.ndarray:
    which, high, low = (stream((count,)) for stream in streams)
    picked = (np.float32(which) * np.float32(len(all_bands))).astype(int)
    bits = (high * 2**15).astype(int) * 2**16 + (low * 2**16).astype(int)
    return np.array(
        [all_bands[i][n % len(all_bands[i])] for i, n in zip(picked, bits, strict=True)]
    )


def sampled_cross_entropy(streams, states, table, labels, classes, draws, sampler, first):
    logits = ops.contract(states, table, [dim for dim in table.dims if dim != classes])
    labels = Tensor(labels.dims, np.where(labels.array >= first, labels.array, NO_LABEL))
    if not streams:
        is_class = Tensor((classes,), np.arange(classes.size) >= first)
        return cross_entropy(ops.where(is_class, logits, -1e3), labels, classes)
    all_bands = bands(range(first, classes.size), sampler)
    expected = np.ones(classes.size)
    for band in all_bands:
        expected[band] = (draws.size + 1) / len(all_bands) / len(band)
    drawn = np.bincount(draw_ids(streams, all_bands, draws.size), minlength=classes.size)
    weights = (ops.one_hot(labels, classes) + Tensor((classes,), drawn * 1.0)) / Tensor(
        (classes,), expected
    )
    total = ops.log(ops.sum(ops.exp(logits) * weights, [classes]))
    counts = Tensor(labels.dims, labels.array != NO_LABEL)
    losses = ops.where(counts, total - ops.gather(logits, labels, classes), 0)
    return ops.sum(losses) / max(np.sum(counts.spread(losses.dims)).item(), 1)
