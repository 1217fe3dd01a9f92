"""The ops of tensor.h and order.h, under their names there."""

import math

import numpy as np

from end_to_end.random_graphs.dims import Dim, replaced, union, without
from end_to_end.random_graphs.twin.tensor import (
    Tensor,
    avoid_corner,
    avoid_jump,
    elementwise,
    moved,
    running_sum,
    sizes,
    sum_to,
)

TYPES = {"f32": np.float64, "i32": np.int64, "boolean": np.bool_}

# Sources.


def constant(value, dims, dtype="f32"):
    return Tensor(dims, np.full(sizes(dims), value, TYPES[dtype]))


def iota(dim):
    return Tensor([dim], np.arange(*sizes([dim])))


# Elementwise ops.


def smooth(function, slope):
    return lambda x: elementwise(function, [x], lambda g, y, x: g * slope(x, y))


cos = smooth(np.cos, lambda x, y: -np.sin(x))
erf = smooth(
    np.vectorize(math.erf, otypes=[float]), lambda x, y: 2 / np.sqrt(np.pi * np.exp(2 * x * x))
)
exp = smooth(np.exp, lambda x, y: y)
expm1 = smooth(np.expm1, lambda x, y: np.exp(x))
log = smooth(np.log, lambda x, y: 1 / x)
log1p = smooth(np.log1p, lambda x, y: 1 / (1 + x))
reciprocal = smooth(np.reciprocal, lambda x, y: -y * y)
rsqrt = smooth(lambda x: x**-0.5, lambda x, y: -0.5 * x**-1.5)
sigmoid = smooth(lambda x: 1 / (1 + np.exp(-x)), lambda x, y: y * (1 - y))
sin = smooth(np.sin, lambda x, y: np.cos(x))
softplus = smooth(lambda x: np.logaddexp(x, 0), lambda x, y: 1 / (1 + np.exp(-x)))
sqrt = smooth(np.sqrt, lambda x, y: 0.5 / y)
square = smooth(np.square, lambda x, y: 2 * x)
tanh = smooth(np.tanh, lambda x, y: 1 - y * y)


def gelu(x):
    return x * (1 + erf(x / math.sqrt(2))) / 2


def gelu_tanh(x):
    return x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * pow(x, 3)))) / 2


def silu(x):
    return x * sigmoid(x)


def pow(x, y):
    return elementwise(
        np.power,
        [x, y],
        lambda g, z, x, y: np.where(y == 0, 0, g * y * x ** (y - 1)),
        lambda g, z, x, y: g * z * np.log(x),
    )


def with_corner(function, distance, operands, *slopes):
    def vetted(*arrays):
        avoid_corner(distance(*arrays))
        return function(*arrays)

    return elementwise(vetted, operands, *slopes, is_exact=True)


def with_jump(function, distance, *operands):
    def vetted(*arrays):
        if np.result_type(*arrays).kind == "f":
            avoid_jump(distance(*arrays))
        return function(*arrays)

    return elementwise(vetted, operands, is_exact=True)


def abs(x):
    return with_corner(np.abs, np.abs, [x], lambda g, y, x: g * np.sign(x))


def relu(x):
    return with_corner(lambda x: np.maximum(x, 0), np.abs, [x], lambda g, y, x: g * (x > 0))


def extremum(function):
    def first(g, z, x, y):
        return g * (z == x) / (1 + (x == y))

    def second(g, z, x, y):
        return first(g, z, y, x)

    return lambda x, y: with_corner(function, np.subtract, [x, y], first, second)


maximum, minimum = extremum(np.maximum), extremum(np.minimum)


def to_whole_number(x):
    return x - np.round(x)


def floor(x):
    return with_jump(np.floor, to_whole_number, x)


def sign(x):
    return with_jump(np.sign, np.abs, x)


def compare(function, x, y):
    return with_jump(function, np.subtract, x, y)


def cast(x, dtype):
    if dtype == x.dtype:
        return x
    distance = to_whole_number if dtype == "i32" else np.abs
    return with_jump(lambda x: x.astype(TYPES[dtype]), distance, x)


def floor_div(x, y):
    return elementwise(lambda x, y: np.where(y == 0, 0, x // np.where(y == 0, 1, y)), [x, y])


def remainder(x, y):
    return x - floor_div(x, y) * y


def where(condition, x, y):
    return elementwise(
        np.where,
        [condition, x, y],
        None,
        lambda g, z, condition, *_: np.where(condition, g, 0),
        lambda g, z, condition, *_: np.where(condition, 0, g),
        is_exact=True,
    )


def stop_gradient(x):
    return Tensor(x.dims, x.array)


# Contractions and reductions. `over` is a tuple of dimensions, or None for all.


def sum(x, over=None):
    kept = without(x.dims, x.dims if over is None else over)
    back = x, lambda g: Tensor(kept, g).spread(x.dims)
    return Tensor(kept, sum_to(x.array, x.dims, kept), [back])


def mean(x, over=None):
    return sum(x, over) / math.prod(sizes(x.dims if over is None else over))


def extreme(function, x, over):
    kept = without(x.dims, x.dims if over is None else over)
    axes = tuple(map(x.dims.index, without(x.dims, kept)))
    best = function(x.array, axes, keepdims=True)
    avoid_corner(x.array - best)
    shares = (x.array == best) / np.sum(x.array == best, axes, keepdims=True)
    back = x, lambda g: Tensor(kept, g).lined_up(x.dims) * shares
    return Tensor(kept, best.squeeze(axes), [back])


def max(x, over=None):
    return extreme(np.max, x, over)


def min(x, over=None):
    return extreme(np.min, x, over)


def peak(x, over):
    """A shift that keeps exp in range, and cancels."""
    over = x.dims if over is None else over
    return Tensor(without(x.dims, over), x.array.max(tuple(map(x.dims.index, over))))


def logsumexp(x, over):
    return log(sum(exp(x - peak(x, over)), over)) + peak(x, over)


def softmax(x, over):
    weights = exp(x - peak(x, over))
    return weights / sum(weights, over)


def log_softmax(x, over):
    return x - logsumexp(x, over)


def contract(x, y, over):
    return sum(x * y, over)


def einsum(x, y, result):
    return sum(x * y, without(union(x.dims, y.dims), result))


# Indexing.


def gather(table, ids, dim):
    dims = union(ids.dims, without(table.dims, [dim]))
    wanted = ids.spread(dims)[..., None]
    inside = (wanted >= 0) & (wanted < dim.size)

    def move(positions):
        found = np.take_along_axis(positions.spread((*dims, dim)), wanted * inside, -1)
        return np.where(inside, found, -1)[..., 0]

    return moved(table, dims, move)


def contract_routed(x, table, ids, experts, dims):
    return contract(x, gather(table, ids, experts), dims)


def one_hot(ids, dim):
    return cast(compare(np.equal, ids, iota(dim)), "f32")


# Shapes.


def reshape(x, dims):
    return moved(x, dims, lambda positions: positions.array.reshape(sizes(dims)))


def rename(x, old, new):
    return reshape(x, replaced(x.dims, old, new))


def broadcast(x, dims):
    return moved(x, dims, lambda positions: positions.spread(dims))


def taken(x, dim: Dim, sources, fill=0):
    """The entries at `sources` along `dim`, and `fill` for those outside it."""
    new = dim._replace(size=len(sources))
    dims = replaced(x.dims, dim, new)
    inside = Tensor([new], (sources >= 0) & (sources < dim.size)).lined_up(dims)

    def move(positions):
        return np.where(inside, positions.array.take(sources % dim.size, x.dims.index(dim)), -1)

    return moved(x, dims, move, fill)


def slice(x, dim, start, size):
    return taken(x, dim, np.arange(start, start + size))


def slice_at(x, dim, index):
    return reshape(slice(x, dim, index, 1), without(x.dims, [dim]))


def pad(x, dim, before, after, fill=0):
    return taken(x, dim, np.arange(-before, dim.size + after), fill)


def shift(x, dim, offset, fill=0):
    return taken(x, dim, np.arange(dim.size) - offset, fill)


def roll(x, dim, offset):
    return taken(x, dim, (np.arange(dim.size) - offset) % dim.size)


def concat(parts, dim):
    own = [next(d for d in part.dims if d.name == dim.name) for part in parts]
    *starts, total = np.cumsum([0, *sizes(own)]).tolist()
    position = iota(dim._replace(size=total))
    joined = pad(parts[0], own[0], 0, total - own[0].size)
    for part, d, start in zip(parts, own, starts, strict=True):
        placed = pad(part, d, start, total - start - d.size)
        joined = where(compare(np.greater_equal, position, start), placed, joined)
    return joined


# Order.


def cumsum(x, dim):
    axis = x.dims.index(dim)
    back = x, lambda g: np.flip(running_sum(np.flip(g, axis), axis), axis)
    return Tensor(x.dims, running_sum(x.array, axis), [back])


def top_positions(x, dim, k):
    rest = without(x.dims, [dim])
    scores = x.lined_up((*rest, dim))
    order = np.argsort(-scores, -1, kind="stable")
    avoid_corner(np.diff(np.take_along_axis(scores, order[..., : k.size + 1], -1)))
    return Tensor((*rest, k), order[..., : k.size])


def argmax(x, dim):
    first = Dim("first", 1)
    return slice_at(top_positions(x, dim, first), first, 0)


def top_k(x, dim, k):
    indices = top_positions(x, dim, k)
    return gather(x, indices, dim), indices


# Attention.


def attention(q, k, v, queries, keys, depth, causal, mask, window, lookahead, bias, scale, drop):
    """`drop` takes the probabilities, in the order of q's dimensions and then the keys."""
    scores = contract(q, k, [depth]) * (scale or 1 / math.sqrt(depth.size))
    if bias:
        scores = scores + bias
    weights = exp(scores - peak(scores, [keys]))
    if causal:
        weights = where(compare(np.less_equal, iota(keys), iota(queries)), weights, 0)
    if mask:
        weights = where(mask, weights, 0)
    if window:
        weights = where(compare(np.less, iota(queries) - iota(keys), window), weights, 0)
    if lookahead:
        weights = where(compare(np.less_equal, iota(keys) - iota(queries), lookahead), weights, 0)
    total = sum(weights, [keys])
    weights = weights / where(Tensor(total.dims, total.array == 0), 1, total)
    return contract(drop(broadcast(weights, (*without(q.dims, [depth]), keys))), v, [keys])
