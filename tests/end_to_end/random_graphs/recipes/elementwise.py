"""Recipes for sources and elementwise ops."""

import operator
from functools import partial

import numpy as np

from end_to_end.random_graphs.dims import fixed_dims, union
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.statements import Value, cpp
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.dropout import dropout as twin_dropout
from end_to_end.random_graphs.twin.tensor import elementwise

OF_ANY_FLOAT = [
    *("cos", "erf", "exp", "expm1", "gelu", "gelu_tanh", "sigmoid", "silu", "sin", "softplus"),
    *("square", "tanh", "abs", "relu", "floor", "sign"),
]
OF_POSITIVES = ["log", "log1p", "reciprocal", "rsqrt", "sqrt"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
OPERATORS = {
    **ARITHMETIC,
    **{symbol: partial(ops.compare, function) for symbol, function in COMPARISONS.items()},
    "%": ops.remainder,
    "&&": lambda x, y: elementwise(np.logical_and, [x, y]),
    "||": lambda x, y: elementwise(np.logical_or, [x, y]),
}
DROPOUT_RATE = 0.25


def infix(g: Graph, symbol, x, y) -> Value:
    return g.apply(f"operator{symbol}", f"{{}} {symbol} {{}}", OPERATORS[symbol], x, y)


def cast(g: Graph, x: Value, dtype: str) -> Value:
    return g.apply("cast", "cast({}, DType::{})", ops.cast, x, dtype)


def as_float(g: Graph, x: Value) -> Value:
    return x if x.dtype == "f32" else g.tamed(cast(g, x, "f32"))


def positive(g: Graph, x: Value) -> Value:
    """Above zero whatever training does to the parameters."""
    return infix(g, "+", g.call("sigmoid", x), 0.5)


def negated(g: Graph, x: Value) -> Value:
    if x.dtype == "boolean":
        return g.apply("operator!", "!{}", lambda x: elementwise(np.logical_not, [x]), x)
    return g.apply("negation", "-{}", operator.neg, x)


def constant_of(g: Graph, dims, dtype) -> Value:
    value = g.choose({"f32": [0, 1, g.number()], "i32": [0, 3], "boolean": [0, 1]}[dtype])
    return g.apply("constant", "constant({}, {}, DType::{})", ops.constant, value, dims, dtype)


def next_dropout(g: Graph):
    """Gives a function of a Run and a tensor."""
    earlier = len(g.dropouts)
    g.dropouts.append(None)
    return lambda run, x: (
        twin_dropout(x, DROPOUT_RATE, run.step, run.turn, earlier) if run.step else x
    )


def in_order(g: Graph, x: Value, dims=None) -> Value:
    """Only broadcast promises an order of dimensions."""
    return g.call("broadcast", x, dims or g.shuffled(x.dims))


def pair(g: Graph, dtype="f32"):
    """Two operands in either order, of which one may be a number."""
    x = g.pick(dtype, min_rank=0)
    number = g.number() if dtype == "f32" else g.rng.randint(-3, 3)
    return g.shuffled([x, number if g.chance(0.2) else g.partner(x.dims, dtype)])


def of_any_float(name, g):
    g.tamed(g.call(name, g.pick(min_rank=0)))


def of_positives(name, g):
    g.call(name, positive(g, g.pick(min_rank=0)))


def negation(dtype, g):
    negated(g, g.pick(dtype))


def arithmetic(symbol, dtype, g):
    x, y = pair(g, dtype)
    if symbol == "/" and isinstance(y, Value):
        y = positive(g, y)
    g.tamed(infix(g, symbol, x, y))


def gain(g):
    x = g.pick()
    g.times(x, g.parameter(g.subset(fixed_dims(x.dims), 0.8)))


def assignment(symbol, g):
    x = g.pick()
    y = positive(g, g.partner(x.dims))
    template = f"[&] {{{{ Tensor t = {{}}; return t {symbol}= {{}}; }}}}()"
    g.tamed(g.apply(f"operator{symbol}=", template, ARITHMETIC[symbol], x, y))


def extremum(name, dtype, g):
    g.call(name, *pair(g, dtype))


def power(g):
    x = g.pick()
    if g.chance(0.3):
        g.tamed(g.call("pow", x, g.choose([0, 1, 2, 3])))
    else:
        exponent = g.number() if g.chance(0.3) else g.partner(x.dims)
        g.tamed(g.call("pow", positive(g, x), exponent))


def integer_division(g):
    x, y = pair(g, "i32")
    infix(g, "-", g.call("floor_div", x, y), infix(g, "%", x, y))


def integer_function(g):
    g.tamed(g.call(g.choose(["abs", "sign", "square"]), g.pick("i32")))


def comparison(symbol, g):
    infix(g, symbol, *pair(g, g.choose(["f32", "i32"])))


def logic(symbol, g):
    x = g.pick("boolean")
    infix(g, symbol, x, g.partner(x.dims, "boolean"))


def is_finite(g):
    """Zero makes the quotient infinite or NaN, and neither may leak out."""
    g.apply(
        "is_finite",
        "is_finite({} / cast({}, DType::f32))",
        lambda x, divisor: elementwise(lambda x, y: np.isfinite(x / y), [x, divisor]),
        x := g.pick(),
        g.partner(x.dims, "i32"),
    )


def where(dtype, g):
    x, y = pair(g, dtype)
    condition = g.partner(union(*(z.dims for z in (x, y) if isinstance(z, Value))), "boolean")
    g.call("where", condition, x, y)


def conversion(source, g):
    g.tamed(cast(g, g.pick(source), g.choose(dtype for dtype in ops.TYPES if dtype != source)))


def stop_gradient(g):
    x = g.pick()
    g.times(g.call("stop_gradient", x), g.partner(x.dims))


def dropout(g):
    x, drop = in_order(g, g.pick()), next_dropout(g)
    expression = f"dropout({cpp(x)}, {DROPOUT_RATE})"
    g.tamed(g.add(["dropout"], expression, [x], lambda run: drop(run, run.tensors[x])))


def constant(g):
    constant_of(g, g.random_dims(g.rng.randint(0, 2)), g.choose(["f32", *ops.TYPES]))


def iota(g):
    dim = g.choose(fixed_dims(g.pick().dims))
    positions = g.call("iota", dim)
    if dim.size > 7:
        infix(g, "%", positions, 7)
        g.visible.remove(positions)


def root(g):
    """Its slope is infinite where its operand is zero, so only reports may read it."""
    x = g.pick()
    if g.chance(0.5):
        x = g.times(x, as_float(g, g.partner(x.dims, "boolean")))
    squares = g.call("square", x)
    if over := g.subset(g.reducible(x.dims), 0.3):
        squares = g.call("sum", squares, over)
    g.tamed(g.call("sqrt", squares) if g.chance(0.7) else g.call("pow", squares, 0.5))


RECIPES = [
    *(partial(of_any_float, name) for name in OF_ANY_FLOAT),
    *(partial(of_positives, name) for name in OF_POSITIVES),
    *(partial(arithmetic, symbol, "f32") for symbol in "+++--***/"),
    *(partial(arithmetic, symbol, "i32") for symbol in "+-*"),
    *(partial(assignment, symbol) for symbol in ARITHMETIC),
    *(partial(comparison, symbol) for symbol in COMPARISONS),
    *(partial(conversion, dtype) for dtype in ops.TYPES),
    *(partial(negation, dtype) for dtype in ops.TYPES),
    *(partial(extremum, name, t) for name in ("maximum", "minimum") for t in ("f32", "i32")),
    *(partial(where, dtype) for dtype in ("f32", "f32", "i32")),
    *(partial(logic, symbol) for symbol in ("&&", "||")),
    *[dropout, gain] * 3,
    *[stop_gradient] * 2,
    constant,
    integer_division,
    integer_function,
    iota,
    is_finite,
    power,
]
