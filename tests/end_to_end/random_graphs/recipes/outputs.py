"""Recipes for the terms of the loss, metrics and predictions. Each is given a value to read."""

import numpy as np

from end_to_end.random_graphs.dims import (
    declarable_dims,
    fixed_dims,
    require,
    row_dims,
    size_of,
    without,
)
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes import elementwise, reductions
from end_to_end.random_graphs.recipes.elementwise import as_float, in_order, infix
from end_to_end.random_graphs.recipes.reductions import reduce
from end_to_end.random_graphs.recipes.rows import unflattened
from end_to_end.random_graphs.statements import Value, cpp
from end_to_end.random_graphs.twin import layers, ops

# Terms of the loss. They are positive, so that they cannot cancel.


def noted(g: Graph, feature: str, x: Value) -> Value:
    g.statements[-1].features.add(feature)
    return x


def squared_errors(g: Graph, x: Value) -> Value:
    """Against a target that differs from entry to entry, so that a misplaced one shows."""
    x = as_float(g, x)
    return g.call("square", infix(g, "-", x, g.input(declarable_dims(x.dims))))


def mean_error(x, g):
    return g.call("mean", squared_errors(g, x))


def summed_error(x, g):
    return infix(g, "*", g.call("sum", squared_errors(g, x)), float(f"{1 / size_of(x.dims):.1g}"))


def masked_error(x, g):
    errors = squared_errors(g, x)
    mask = as_float(g, g.fresh(g.subset(declarable_dims(x.dims), 0.8), "boolean"))
    count = g.call("maximum", g.call("sum", mask), 1)
    term = g.tamed(infix(g, "/", g.call("sum", infix(g, "*", errors, mask)), count))
    return noted(g, "loss over a count", term)


def nested_means(x, g):
    errors = squared_errors(g, x)
    inner = infix(g, "*", g.call("mean", g.call("square", as_float(g, g.pick()))), 0.3)
    return noted(g, "mean within a mean", g.call("mean", infix(g, "+", errors, inner)))


def weighted_error(x, g):
    return g.times(mean_error(x, g), g.call("sigmoid", g.parameter(())))


def labels_for(g: Graph, x: Value):
    """Gives scores, their labels and the classes."""
    scores = unflattened(g, as_float(g, x))
    classes = g.choose(dim for dim in fixed_dims(scores.dims) if dim.size > 1)
    return scores, g.input(g.shuffled(without(scores.dims, [classes])), classes, "labels"), classes


def cross_entropy(x, g):
    op, model = g.choose([("cross_entropy", ""), ("regularized_cross_entropy", "m, ")])
    return g.apply(op, f"{op}({model}{{}}, {{}}, {{}})", layers.cross_entropy, *labels_for(g, x))


def formula(x, g):
    """Any function of reductions over the rows."""
    totals = []
    for source in [x, *(g.pick() for _ in range(g.choose([0, 0, 1, 2])))]:
        if source.dtype == "boolean":
            source = elementwise.cast(g, source, g.choose(["f32", "i32"]))
        over = row_dims(source.dims) + g.subset(fixed_dims(source.dims), 0.7)
        name = g.choose(["sum", "max", "min"] + ["mean"] * 3 * (source.dtype == "f32"))
        totals.append(g.tamed(as_float(g, reduce(g, name, source, over) if over else source)))
    with g.scope(totals, has_rows=False):
        for _ in range(g.choose([0, 0, 1, 2])):
            g.attempt(g.choose(elementwise.RECIPES + reductions.RECIPES))
        leaves = g.unused(g.visible) or totals
        result, *others = [g.call("mean", squared_errors(g, y)) for y in leaves]
        for other in others:
            result = infix(g, g.choose("+*/"), result, infix(g, "+", other, 0.5))
        result = g.call(g.choose(["sqrt", "log1p"]), infix(g, "+", result, 0.1))
    return noted(g, "function of totals", result)


def loss_term(x, g):
    """With microbatches, the loss is linear in what the parameters make of the rows."""
    linear = [mean_error] * 5 + [summed_error, masked_error, nested_means, weighted_error]
    return g.choose([*linear, cross_entropy, *[formula] * (g.mesh.microbatches == 1)])(x, g)


# Metrics and predictions.


def report(g: Graph, feature: str, text: str, operands, compute):
    """`compute` takes the operands' tensors, and gives what to add to which metrics."""

    def execute(run):
        for name, value in compute(*map(run.resolve, operands)).items():
            # A term that nothing counts towards is NaN, and adds nothing to others.
            terms = [x for x in (run.metrics.get(name, np.nan), value) if not np.isnan(x)]
            run.metrics[name] = sum(terms) if terms else np.nan
        return []

    g.add_results([feature], lambda _: text, operands, execute)
    return True


def metric_name(g: Graph) -> str:
    """Declarations of one name are added, and "loss" replaces that of training."""
    return g.choose(["loss", "total", "total"]) if g.chance(0.25) else g.new_name("metric")


def scalar_metric(x, g):
    value, name = g.choose([formula, formula, loss_term])(x, g), metric_name(g)
    text = f'm.metric("{name}", {value});'
    return report(g, "metric", text, [value], lambda value: {name: float(value.array)})


def ratio_metric(x, g):
    total, name = x if x.dtype == "boolean" else squared_errors(g, x), metric_name(g)
    count = g.partner(x.dims, "boolean")
    text = f'm.metric("{name}", {total}, {count});'
    return report(
        g, "metric with a count", text, [total, count], lambda *x: {name: layers.ratio(*x)}
    )


def accuracy(x, g):
    (scores, labels, classes), name = labels_for(g, x), g.new_name("accuracy")
    guesses = g.call("argmax", scores, classes)
    text = f'report_accuracy(m, "{name}", {guesses}, {labels});'
    return report(
        g, "report_accuracy", text, [guesses, labels], lambda *x: {name: layers.accuracy(*x)}
    )


def ranking(x, g):
    (scores, labels, classes), cutoffs = labels_for(g, x), [1, g.rng.randint(2, 5)]
    text = f"report_ranking(m, {scores}, {labels}, {classes}, {cpp(cutoffs)});"
    return report(
        g, "report_ranking", text, [scores, labels], lambda *x: layers.ranking(*x, classes, cutoffs)
    )


def prediction(x, g):
    x, name, batch = unflattened(g, x), g.new_name("output"), g.mesh.batch
    require(batch in x.dims and x.dims == declarable_dims(x.dims))
    x = in_order(g, x)

    def execute(run):
        rows_first = ops.broadcast(run.tensors[x], (batch, *without(x.dims, [batch])))
        run.predictions[name] = rows_first.array.astype(float)
        return []

    g.add_results(["predict"], lambda _: f'm.predict("{name}", {x});', [x], execute)
    return True


def output(x, g):
    recipes = [*[scalar_metric] * 3, *[prediction] * 3, ratio_metric, accuracy, ranking]
    return g.choose(recipes)(x, g)
