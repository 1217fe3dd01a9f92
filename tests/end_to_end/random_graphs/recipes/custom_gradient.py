"""The recipe for a product with gradients other than its own."""

import numpy as np

from end_to_end.random_graphs.dims import row_dims, union, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.statements import cpp
from end_to_end.random_graphs.twin.tensor import Tensor, sum_to


def custom_gradient(g: Graph):
    x = g.pick()
    y = g.partner(x.dims)
    dims = union(x.dims, y.dims)
    # A microbatch knows only its own part of the gradient of what all rows share.
    is_nonlinear = bool(row_dims(dims) or not g.mesh.is_separable) and g.chance(0.5)
    reaches_y = g.chance(0.7)
    bent = "tanh(30 * g)" if is_nonlinear else "g"
    to_x, to_y = (
        f"sum({bent} * cos({other}), {cpp(without(dims, own.dims))})"
        for own, other in [(x, y), (y, x)]
    )
    gradients = f"Tensors{{{to_x}, {to_y if reaches_y else 'Tensor()'}}}"

    def compute(run):
        first, second = run.tensors[x], run.tensors[y]

        def pullback(own, other):
            def back(cotangent):
                cotangent = np.tanh(30 * cotangent) if is_nonlinear else cotangent
                return sum_to(cotangent * np.cos(other.lined_up(dims)), dims, own.dims)

            return own, back

        pullbacks = [pullback(first, second), pullback(second, first)]
        return Tensor(dims, (first * second).spread(dims), pullbacks[: 1 + reaches_y])

    features = ["custom_gradient", *["nonlinear custom gradient"] * is_nonlinear]
    backward = f"[&](Tensor g) {{ return {gradients}; }}"
    expression = f"custom_gradient({x} * {y}, Tensors{{{x}, {y}}}, {backward})"
    g.tamed(g.add(features, expression, [x, y], compute))
