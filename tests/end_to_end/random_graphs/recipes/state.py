"""Recipes for state, which a training step assigns."""

from end_to_end.random_graphs.dims import fixed_dims, require, row_dims, size_of, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.elementwise import infix
from end_to_end.random_graphs.recipes.layers import EPSILON
from end_to_end.random_graphs.recipes.reductions import reduce
from end_to_end.random_graphs.statements import cpp
from end_to_end.random_graphs.twin import layers

MOMENTUM = 0.3


def running_mean(g: Graph):
    """The next step, and the evaluation, scale a tensor by what this step has seen of it."""
    x, name = g.pick(), g.new_name("state")
    dims = g.subset(fixed_dims(x.dims))
    read, assign = g.new_state(name, dims)
    features = {"state", "state in a stack"} if g.layers else {"state"}
    state = g.add(features, f'm.state("{name}", {cpp(dims)}, zeros())', [], read)
    # No row may read a mean over the rows.
    with g.scope([]):
        seen = reduce(g, "mean", x, without(x.dims, dims)) if len(dims) < len(x.dims) else x
        value = infix(g, "+", g.times(state, 0.5), seen) if g.chance(0.8) else seen

    def compute(run):
        assign(run, run.tensors[value])
        return []

    features = ["state of the rows"] if row_dims(x.dims) else []
    g.add_results(features, lambda _: f"m.assign({state}, {value});", [value], compute)
    g.times(x, state)


def batch_norm(g: Graph):
    x, name = g.pick(min_rank=2), g.new_name("batch_norm")
    channels = g.choose(fixed_dims(x.dims))
    others = without(x.dims, [channels])
    require(g.reducible(others) == others and size_of(others) > 1)
    weight, bias = (g.new_weights(f"{name}.{part}", [(channels,)]) for part in ("weight", "bias"))
    read_mean, assign_mean = g.new_state(f"{name}.running_mean", (channels,))
    read_var, assign_var = g.new_state(f"{name}.running_var", (channels,), is_positive=True)
    read_count, assign_count = g.new_state(f"{name}.num_batches_tracked", ())

    def compute(run):
        given = (read(run) for read in (weight, bias, read_mean, read_var))
        momentum = MOMENTUM if run.step else None
        y, center, variance = layers.batch_norm(run.tensors[x], channels, *given, EPSILON, momentum)
        if run.step:
            assign_mean(run, center)
            assign_var(run, variance)
            assign_count(run, read_count(run) + 1)
        return y

    expression = f'batch_norm(m, "{name}", {x}, {channels}, {EPSILON}, {MOMENTUM})'
    g.tamed(g.add(["batch_norm"], expression, [x], compute))


RECIPES = [running_mean, batch_norm, batch_norm]
