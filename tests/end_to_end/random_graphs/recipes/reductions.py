"""Recipes for contractions, reductions and the ops of order.h."""

from functools import partial

from end_to_end.random_graphs.dims import Dims, fixed_dims, require, union, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.statements import Value
from end_to_end.random_graphs.twin import ops


def some_dims(g: Graph, x: Value) -> Dims:
    return g.subset(g.reducible(x.dims), 0.4) or (g.choose(g.reducible(x.dims)),)


def reduce(g: Graph, name: str, x: Value, over) -> Value:
    return g.call(name, x, None if len(over) == len(x.dims) and g.chance(0.7) else tuple(over))


def reduction(name, dtype, g):
    x = g.pick(dtype, min_rank=g.rng.randint(1, 2))
    g.tamed(reduce(g, name, x, some_dims(g, x)))


def product(name, g):
    x = g.pick(min_rank=g.rng.randint(1, 2))
    y = g.partner(x.dims) if g.chance(0.4) else g.shaped((*some_dims(g, x), g.dim_beside(x.dims)))
    x, y = g.shuffled([x, y])
    every = union(x.dims, y.dims)
    summed = g.subset([dim for dim in g.reducible(x.dims) if dim in y.dims], 0.7)
    if name == "contract":
        require(summed)
        g.tamed(g.call(name, x, y, summed))
    else:
        summed += g.subset(g.reducible(every), 0.15)
        g.tamed(g.call(name, x, y, g.shuffled(without(every, summed))))


def along_a_dimension(name, g):
    x = g.pick(g.choose(["f32", "f32", "i32"]))
    g.tamed(g.call(name, x, g.choose(fixed_dims(x.dims))))


def top_k(g):
    x = g.pick()
    dim = g.choose(fixed_dims(x.dims))
    k = g.mesh.new_dim(g.rng.randint(1, min(dim.size, 3)))
    require(g.can_meet((*x.dims, k)))
    _, indices = g.add_pair(
        ["top_k"],
        f"top_k({x}, {dim}, {k})",
        [x],
        lambda run: ops.top_k(run.tensors[x], dim, k),
    )
    g.tamed(indices)


RECIPES = [
    *(partial(reduction, name, "f32") for name in ("sum", "sum", "mean", "max", "min")),
    *(partial(reduction, name, "f32") for name in ("logsumexp", "softmax", "log_softmax")),
    *(partial(reduction, name, "i32") for name in ("sum", "max", "min")),
    *(partial(product, name) for name in ("einsum", "einsum", "einsum", "contract", "contract")),
    *(partial(along_a_dimension, name) for name in ("cumsum", "argmax")),
    top_k,
]
