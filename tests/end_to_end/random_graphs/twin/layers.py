"""The functions of layers.h, experts.h and metrics.h, which here are given their parameters."""

import math

import numpy as np

from end_to_end.random_graphs.dims import Dim, without
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.tensor import Tensor, avoid_corner, sizes

NO_LABEL = -100
ACTIVATIONS = {
    "gelu": ops.gelu,
    "gelu_new": ops.gelu_tanh,
    "gelu_pytorch_tanh": ops.gelu_tanh,
    "relu": ops.relu,
    "silu": ops.silu,
    "swish": ops.silu,
}


def linear(x, summed, weight, bias=0):
    return ops.contract(x, weight, summed) + bias


def rms_norm(x, features, epsilon, weight):
    return x / ops.sqrt(ops.mean(ops.square(x), [features]) + epsilon) * weight


def layer_norm(x, features, epsilon, weight, bias):
    return rms_norm(x - ops.mean(x, [features]), features, epsilon, weight) + bias


def batch_norm(x, channels, weight, bias, running_mean, running_var, epsilon, momentum):
    """Also gives the next running statistics. Without a momentum, it evaluates."""
    center, variance = running_mean, running_var
    if momentum:
        others = without(x.dims, [channels])
        center, count = ops.mean(x, others), math.prod(sizes(others))
        variance = ops.mean(ops.square(x - center), others)
        running_mean = running_mean * (1 - momentum) + center * momentum
        running_var = running_var * (1 - momentum) + variance * (count / (count - 1)) * momentum
    return (x - center) / ops.sqrt(variance + epsilon) * weight + bias, running_mean, running_var


def rotate(x, cosine, sine, depth):
    half = depth.size // 2
    turned = ops.shift(x, depth, half) - ops.shift(x, depth, -half)
    return x * cosine + turned * sine


def tokens_ahead(positions, length):
    axis = positions.dims.index(length)
    given = np.moveaxis(positions.array, axis, 0)
    ahead = np.zeros_like(given)
    for i in reversed(range(length.size - 1)):
        ahead[i] = np.where(given[i + 1] == 0, 0, ahead[i + 1] + 1)
    return Tensor(positions.dims, np.moveaxis(ahead, 0, axis))


def positions_where(condition, dim, slots):
    rest = without(condition.dims, [dim])
    holds = condition.lined_up((*rest, dim))
    holds = np.pad(holds, [(0, 0)] * len(rest) + [(0, slots.size)])
    first = np.argsort(~holds, -1, kind="stable")[..., : slots.size]
    return Tensor((*rest, slots), np.where(np.take_along_axis(holds, first, -1), first, -1))


def relative_position_bias(table, buckets, max_distance, queries, keys, causal):
    back = np.arange(queries.size)[:, None] - np.arange(keys.size)
    count = buckets.size if causal else buckets.size // 2
    distance = np.maximum(back, 0) if causal else np.abs(back)
    exact = count // 2
    steps = np.log(np.maximum(distance, exact) / exact) / math.log(max_distance / exact)
    steps *= count - exact
    avoid_corner(ops.to_whole_number(steps))
    bucket = np.where(distance < exact, distance, np.minimum(exact + steps.astype(int), count - 1))
    bucket += count * (back < 0) * (not causal)
    return ops.gather(table, Tensor((queries, keys), bucket), buckets)


def cross_entropy(logits, labels, classes):
    losses = -ops.gather(ops.log_softmax(logits, [classes]), labels, classes)
    return ops.sum(losses) / max(np.sum(labels.spread(losses.dims) != NO_LABEL).item(), 1)


def mixture_of_experts(x, tokens, features, experts, top_k, capacity_factor, router, expert):
    """`expert` gives every expert's answer for every token. Those without a slot are left out."""
    scores = ops.contract(x, router, [features])
    probabilities = ops.softmax(scores, [experts])
    picks = Dim("picks", top_k)
    picked = ops.sum(ops.one_hot(ops.top_positions(scores, experts, picks), experts), [picks])
    picked = Tensor(picked.dims, picked.array.round())
    gates = probabilities * picked
    if top_k > 1:
        gates = gates / ops.sum(gates, [experts])
    capacity = math.ceil(capacity_factor * top_k * tokens.size / experts.size)
    routed = Tensor(picked.dims, picked.array.cumsum(picked.dims.index(tokens)) <= capacity)
    load = ops.mean(picked, [tokens]) / top_k
    return (
        ops.contract(ops.where(routed, gates, 0), expert(x), [experts]),
        experts.size * ops.contract(load, ops.mean(probabilities, [tokens]), [experts]),
    )


def ratio(total, count) -> float:
    """NaN if nothing counts."""
    total, count = (ops.sum(ops.cast(x, "f32")).array for x in (total, count))
    return float(total / count) if count else math.nan


def accuracy(guesses, labels) -> float:
    counted = ops.compare(np.not_equal, labels, NO_LABEL)
    return ratio(ops.where(counted, ops.compare(np.equal, guesses, labels), False), counted)


def ranking(scores, labels, classes, cutoffs) -> dict[str, float]:
    counted = labels.array != NO_LABEL
    lead = (scores - ops.gather(scores, labels, classes)).lined_up((*labels.dims, classes))[counted]
    avoid_corner(lead)
    ranks = np.sum(lead >= 0, -1)
    gains = {"recall": 1, "ndcg": 1 / np.log2(ranks + 1), "mrr": 1 / ranks}
    return {
        f"{name}@{cutoff}": float(np.sum(gain * (ranks <= cutoff)) / np.float64(ranks.size))
        for name, gain in gains.items()
        for cutoff in cutoffs
    }
