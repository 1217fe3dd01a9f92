"""Recipes that give the rows of the batch another name, or let them read each other."""

from end_to_end.random_graphs.dims import declarable_dims, fixed_dims, require, row_dims, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.mesh import Rows
from end_to_end.random_graphs.recipes.elementwise import in_order, infix
from end_to_end.random_graphs.recipes.reductions import reduce
from end_to_end.random_graphs.statements import Value


def pick_rows(g: Graph) -> Value:
    x = g.existing("f32", lambda dims: row_dims(dims) == (g.mesh.batch,))
    require(x)
    return x


def unflattened(g: Graph, x: Value) -> Value:
    """With its rows along the batch again, if they are along one other dimension."""
    rows = row_dims(x.dims)
    if len(rows) != 1 or not rows[0].parts:
        return x
    x = in_order(g, x)
    dims = tuple(part for dim in x.dims for part in dim.parts or [dim])
    require(g.can_meet(dims))
    return g.call("reshape", x, dims, meet=False)


def flatten(g):
    """Renames the batch, or merges it with a dimension that is inside or outside it."""
    x, batch = pick_rows(g), g.mesh.batch
    parts = g.shuffled([batch, *g.subset(fixed_dims(x.dims))[:1]])
    require(len(parts) == 1 or not any(dim.may_be_padded for dim in parts))
    rest = g.shuffled(without(x.dims, parts))
    cut = g.rng.randint(0, len(rest))
    x = in_order(g, x, (*rest[:cut], *parts, *rest[cut:]))
    g.call("reshape", x, (*rest[:cut], g.mesh.row_alias(parts), *rest[cut:]), meet=False)
    if len(parts) > 1:
        g.statements[-1].features.add(f"{'batch' if parts[0] == batch else 'time'}-major flatten")


def unflatten(g):
    x = g.existing("f32", lambda dims: dims != declarable_dims(dims))
    require(x)
    unflattened(g, x)


def feed_back(g):
    """Every row reads a statistic of all."""
    x = pick_rows(g)
    source = g.input(g.subset(fixed_dims(x.dims)) + row_dims(x.dims)) if g.mesh.is_separable else x
    statistic = reduce(g, g.choose(["mean", "mean", "sum", "max", "min"]), source, [g.mesh.batch])
    g.tamed(infix(g, g.choose("-*"), x, g.tamed(statistic)))


def compare_pairs(g):
    """Scores each row against each other, as a contrastive loss does."""
    x, batch = pick_rows(g), g.mesh.batch
    other = g.mesh.row_alias((batch,))
    renamed = g.call("rename", g.shaped(x.dims), batch, other, meet=False)
    scores = g.tamed(g.call("contract", x, renamed, g.subset(fixed_dims(x.dims), 0.8)))
    if g.chance(0.5):
        scores = g.call(g.choose(["softmax", "log_softmax"]), scores, (g.choose([batch, other]),))
    if g.chance(0.5):
        diagonal = infix(g, "==", g.call("iota", batch), g.call("iota", other))
        del g.visible[-3:]
        g.call("where", diagonal, scores, 0)


def recipes_for(rows: Rows) -> list:
    return {
        Rows.INDEPENDENT: [flatten, flatten, unflatten],
        Rows.SHARE_DATA: [feed_back, feed_back, flatten],
        Rows.COUPLED: [feed_back, feed_back, compare_pairs, compare_pairs, flatten],
        Rows.ORDERED: [],
    }[rows]
