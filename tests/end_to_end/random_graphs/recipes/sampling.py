"""Recipes for what draws random numbers, other than dropout."""

from functools import partial

from end_to_end.random_graphs.dims import declarable_dims, fixed_dims, require, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.statements import cpp
from end_to_end.random_graphs.twin import sampling
from end_to_end.random_graphs.twin.dropout import unit_numbers


def next_streams(g: Graph, count: int):
    """Gives a function of a Run. They are numbered together with dropout's."""
    numbers = range(len(g.dropouts), len(g.dropouts) + count)
    g.dropouts += [None] * count
    return lambda run: [
        partial(unit_numbers, step=run.step, turn=run.turn, earlier_streams=number)
        for number in numbers
        if run.step
    ]


def noise(op, stream_count, g):
    x = g.pick()
    dims, streams = g.subset(declarable_dims(x.dims), 0.8), next_streams(g, stream_count)
    arguments = dims, g.choose([-0.7, 0.3]), g.choose([0.5, 1])
    drawn = g.add(
        [op],
        f"{op}({', '.join(map(cpp, arguments))})",
        [],
        lambda run: getattr(sampling, op)(streams(run), *arguments),
    )
    g.times(x, drawn)


def sampled_loss(g):
    """It takes all rows at once, so that no later op could be part of a microbatch."""
    states = g.pick(min_rank=2)
    require(
        not g.mesh.is_separable and not g.layers and states.dims == declarable_dims(states.dims)
    )
    width = g.choose(fixed_dims(states.dims))
    classes = g.dim_beside(states.dims, may_have_rows=False)
    draws = g.dim_beside((*states.dims, classes), may_have_rows=False)
    table = g.parameter((classes, width), width.size**-0.5)
    labels = g.input(without(states.dims, [width]), classes, "labels")
    sampler, first = g.choose(["log_uniform", "uniform"]), g.choose(range(min(2, classes.size)))
    g.inner_dims.append(draws)
    streams = next_streams(g, 3)
    negatives = f"{{{draws}, Negatives::Sampler::{sampler}, {first}}}"
    g.add(
        ["sampled_cross_entropy"],
        f"sampled_cross_entropy({states}, {table}, {labels}, {classes}, {negatives})",
        [states, table, labels],
        lambda run: sampling.sampled_cross_entropy(
            streams(run), *run.resolve([states, table, labels]), classes, draws, sampler, first
        ),
    )


RECIPES = [partial(noise, "random_uniform", 1), partial(noise, "random_normal", 2), sampled_loss]
