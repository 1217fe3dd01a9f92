"""Recipes for contractions and reductions."""

from functools import partial

import numpy as np

from end_to_end.random_graphs.dims import can_meet, cpp_shape, expand, union, without
from end_to_end.random_graphs.elementwise import finish
from end_to_end.random_graphs.evaluation import Value, require
from end_to_end.random_graphs.graph import Graph


def logsumexp(x, axis, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "logsumexp": logsumexp}
NORMALIZERS = {
    "softmax": lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
    "log_softmax": lambda x, axis: x - logsumexp(x, axis, keepdims=True),
}


def some_dims(g: Graph, x: Value):
    return g.subset(x.dims, 0.4) or (g.choose(x.dims),)


def cpp_over(x: Value, over) -> str:
    if len(over) == 1:
        return str(over[0])
    return "Over{}" if len(over) == len(x.dims) else cpp_shape(over)


def reduce(g: Graph, name: str, x: Value, over) -> Value:
    axes = tuple(x.dims.index(dim) for dim in over)

    def compute(run):
        if name in ("max", "min"):
            run.avoid_corner(run[x] - REDUCTIONS[name](run[x], axes, keepdims=True))
        return REDUCTIONS[name](run[x], axes)

    cpp = f"{name}({x}, {cpp_over(x, over)})"
    return g.add(name, cpp, [x], without(x.dims, over), compute, x.dtype)


def reduction(name, dtype, g):
    x = g.pick(dtype, min_rank=g.rng.randint(1, 2))
    finish(g, reduce(g, name, x, some_dims(g, x)))


def normalizer(name, g):
    x = g.pick()
    over = some_dims(g, x)
    axes = tuple(x.dims.index(dim) for dim in over)
    cpp = f"{name}({x}, {cpp_over(x, over)})"
    finish(g, g.add(name, cpp, [x], x.dims, lambda run: NORMALIZERS[name](run[x], axes)))


def product(name, g):
    x = g.pick(min_rank=g.rng.randint(1, 2))
    y = g.partner(x.dims) if g.chance(0.4) else g.shaped((*some_dims(g, x), g.dim_beside(x.dims)))
    x, y = g.shuffled([x, y])
    every = union(x.dims, y.dims)
    require(can_meet(every))
    shared = [dim for dim in x.dims if dim in y.dims]
    summed = g.subset(shared, 0.7)
    if name == "contract":
        require(summed)
        result = without(every, summed)
        cpp = f"contract({x}, {y}, {cpp_shape(summed)})"
    else:
        result = g.subset(without(every, summed), 0.85)
        cpp = f"einsum({x}, {y}, {cpp_shape(result)})"
    kept = tuple(dim for dim in every if dim in result)
    axes = tuple(every.index(dim) for dim in without(every, kept))

    def compute(run):
        return (expand(run[x], x.dims, every) * expand(run[y], y.dims, every)).sum(axes)

    finish(g, g.add(name, cpp, [x, y], kept, compute))


RECIPES = [
    *(partial(reduction, name, "f32") for name in [*REDUCTIONS, "sum"]),
    *(partial(reduction, name, "i32") for name in ("sum", "max", "min")),
    *(partial(normalizer, name) for name in NORMALIZERS),
    *(partial(product, name) for name in ("einsum", "einsum", "einsum", "contract", "contract")),
]
