"""Recipes for sources and elementwise ops."""

import math
from functools import partial

import numpy as np

from end_to_end.mathematics import gelu_tanh
from end_to_end.random_graphs.dims import cpp_shape, sizes, union
from end_to_end.random_graphs.evaluation import TYPES, Value, require
from end_to_end.random_graphs.graph import Graph

erf = np.vectorize(math.erf, otypes=[float])


def floor_div(x, y):
    return np.where(y == 0, 0, x // np.where(y == 0, 1, y))


def to_whole_number(x):
    return x - np.round(x)


SMOOTH = {
    "cos": np.cos,
    "erf": erf,
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": gelu_tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(x, 0),
    "tanh": np.tanh,
    "exp": np.exp,
    "expm1": np.expm1,
    "square": np.square,
}
OF_POSITIVES = {
    "log": np.log,
    "log1p": np.log1p,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: x**-0.5,
    "sqrt": np.sqrt,
}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def call(g: Graph, name, function, *operands, **options) -> Value:
    holes = ", ".join("{}" for _ in operands)
    return g.elementwise(name, f"{name}({holes})", function, *operands, **options)


def infix(g: Graph, symbol, x, y, function=None, **options) -> Value:
    function = function or ARITHMETIC[symbol]
    return g.elementwise(f"operator{symbol}", f"{{}} {symbol} {{}}", function, x, y, **options)


def cast(g: Graph, x: Value, dtype: str) -> Value:
    def from_float(array):
        return to_whole_number(array) if dtype == "i32" else array

    return g.elementwise(
        "cast",
        f"cast({{}}, DType::{dtype})",
        lambda array: array.astype(TYPES[dtype]),
        x,
        dtype=dtype,
        jump=from_float if x.dtype == "f32" and dtype != "f32" else None,
    )


def positive(g: Graph, x: Value) -> Value:
    """Above zero whatever training does to the parameters."""
    return infix(g, "+", call(g, "sigmoid", SMOOTH["sigmoid"], x), 0.5)


def pair(g: Graph, dtype="f32"):
    """Two operands in either order, of which one may be a number."""
    x = g.pick(dtype, min_rank=0)
    number = g.number() if dtype == "f32" else g.rng.randint(-3, 3)
    return g.shuffled([x, number if g.chance(0.2) else g.partner(x.dims, dtype)])


def finish(g: Graph, x: Value) -> Value:
    """Keeps later recipes' operands moderate."""
    if x.dtype == "f32":
        return g.tamed(x)
    require(np.abs(g.current[x]).max() < 50)
    return x


def smooth(name, g):
    finish(g, call(g, name, SMOOTH[name], g.pick()))


def of_positives(name, g):
    call(g, name, OF_POSITIVES[name], positive(g, g.pick()))


def cornered(name, function, g):
    call(g, name, function, g.pick(), corner=lambda x: x)


def floor(g):
    call(g, "floor", np.floor, g.pick(), jump=to_whole_number)


def sign(g):
    call(g, "sign", np.sign, g.pick(), jump=lambda x: x)


def negate(dtype, g):
    g.elementwise("negation", "-{}", np.negative, g.pick(dtype))


def arithmetic(symbol, dtype, g):
    x, y = pair(g, dtype)
    if symbol == "/" and isinstance(y, Value):
        y = positive(g, y)
    finish(g, infix(g, symbol, x, y))


def assignment(symbol, g):
    x = g.pick()
    y = positive(g, g.partner(x.dims))
    cpp = f"[&] {{{{ Tensor t = {{}}; return t {symbol}= {{}}; }}}}()"
    finish(g, g.elementwise(f"operator{symbol}=", cpp, ARITHMETIC[symbol], x, y))


def extremum(name, dtype, g):
    call(g, name, getattr(np, name), *pair(g, dtype), corner=np.subtract)


def power(g):
    x = g.pick()
    if g.chance(0.3):
        finish(g, call(g, "pow", np.power, x, g.choose([0, 1, 2, 3])))
    else:
        exponent = g.number() if g.chance(0.3) else g.partner(x.dims)
        finish(g, call(g, "pow", np.power, positive(g, x), exponent))


def integer_division(g):
    x, y = pair(g, "i32")
    call(g, "floor_div", floor_div, x, y)
    infix(g, "%", x, y, lambda a, b: a - floor_div(a, b) * b)


def integer_function(g):
    name = g.choose(["abs", "sign", "square"])
    finish(g, call(g, name, getattr(np, name), g.pick("i32")))


def comparison(symbol, g):
    dtype = g.choose(["f32", "i32"])
    jump = np.subtract if dtype == "f32" else None
    infix(g, symbol, *pair(g, dtype), COMPARISONS[symbol], dtype="boolean", jump=jump)


def logic(symbol, function, g):
    x = g.pick("boolean")
    infix(g, symbol, x, g.partner(x.dims, "boolean"), function)


def logical_not(g):
    g.elementwise("operator!", "!{}", np.logical_not, g.pick("boolean"))


def is_finite(g):
    """Zero makes the quotient infinite or NaN, and neither may leak out."""
    g.elementwise(
        "is_finite",
        "is_finite({} / cast({}, DType::f32))",
        lambda _, divisor: divisor != 0,
        x := g.pick(),
        g.partner(x.dims, "i32"),
        dtype="boolean",
    )


def where(dtype, g):
    x, y = pair(g, dtype)
    condition = g.partner(union(*(z.dims for z in (x, y) if isinstance(z, Value))), "boolean")
    call(g, "where", np.where, condition, x, y, dtype=dtype)


def conversion(source, g):
    finish(g, cast(g, g.pick(source), g.choose(dtype for dtype in TYPES if dtype != source)))


def stop_gradient(g):
    x = g.pick()
    held = g.add("stop_gradient", f"stop_gradient({x})", [x], x.dims, lambda run: run.hold(x))
    finish(g, infix(g, "*", held, g.partner(x.dims)))


def dropout(g):
    """Numpy is compared with a build whose rate is zero."""
    if g.has_dropout:
        g.elementwise("dropout", "dropout({}, rate)", lambda x: x, g.pick())


def constant(g):
    dtype, value = g.choose([("f32", g.number()), ("f32", 0), ("i32", 3), ("boolean", 1)])
    dims = g.random_dims(g.rng.randint(0, 2))
    cpp = f"constant({value}, {cpp_shape(dims)}, DType::{dtype})"
    g.add("constant", cpp, [], dims, lambda _: np.full(sizes(dims), value), dtype)


def iota(g):
    dim = g.choose(g.pick().dims)
    positions = g.add("iota", f"iota({dim})", [], [dim], lambda _: np.arange(dim.size), "i32")
    if dim.size > 7:
        infix(g, "%", positions, 7, np.mod)
        g.visible.remove(positions)


RECIPES = [
    *(partial(smooth, name) for name in SMOOTH),
    *(partial(of_positives, name) for name in OF_POSITIVES),
    *(partial(arithmetic, symbol, "f32") for symbol in "++--**/"),
    *(partial(arithmetic, symbol, "i32") for symbol in "+-*"),
    *(partial(assignment, symbol) for symbol in ARITHMETIC),
    *(partial(comparison, symbol) for symbol in COMPARISONS),
    *(partial(conversion, dtype) for dtype in TYPES),
    *(partial(extremum, name, t) for name in ("maximum", "minimum") for t in ("f32", "i32")),
    *(partial(recipe, dtype) for recipe in (negate, where) for dtype in ("f32", "i32")),
    partial(cornered, "abs", np.abs),
    partial(cornered, "relu", lambda x: np.maximum(x, 0)),
    partial(logic, "&&", np.logical_and),
    partial(logic, "||", np.logical_or),
    constant,
    floor,
    integer_division,
    integer_function,
    iota,
    is_finite,
    logical_not,
    power,
    sign,
    stop_gradient,
]
