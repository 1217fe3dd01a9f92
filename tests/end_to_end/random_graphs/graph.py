"""A model under construction, and the ways in which recipes find their operands."""

import contextlib
import itertools
import math
import random

import numpy as np

from end_to_end.random_graphs.dims import (
    Dim,
    Dims,
    UnsuitableError,
    can_meet,
    declarable_dims,
    fixed_dims,
    require,
    row_dims,
    size_of,
    union,
    without,
)
from end_to_end.random_graphs.mesh import Mesh
from end_to_end.random_graphs.statements import Run, Statement, Value, cpp, values_in
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.layers import NO_LABEL
from end_to_end.random_graphs.twin.tensor import Tensor

ATTEMPTS = 20
STEPS = 2


class Graph:
    def __init__(self, mesh: Mesh):
        self.mesh = mesh
        self.rng: random.Random = mesh.rng
        self.numbers = np.random.default_rng(self.rng.getrandbits(64))
        self.counter = itertools.count()
        self.statements: list[Statement] = []
        self.inputs: list[Statement] = []
        self.values: list[Value] = []
        # What recipes may read, and what only metrics and predictions will.
        self.visible: list[Value] = []
        self.reported: list[Value] = []
        # Dimensions that an op names and no value has, the stacks' among them.
        self.inner_dims: list[Dim] = []
        self.dropouts: list[None] = []
        self.weights: dict[str, np.ndarray] = {}
        # The rows of the training steps, and then those of the evaluation.
        self.rows: dict[str, np.ndarray] = {}
        self.shared_data: dict[str, np.ndarray] = {}
        self.layers: Dim | None = None  # inside a stack
        self.is_in_scan = False
        self.is_reporting = False  # in what the twin's training steps leave out
        self.state_names: set[str] = set()
        self.has_rows = True  # until they have been reduced
        self.first_step = Run(self.weights, slice(mesh.batch.size), step=1)

    def attempt(self, recipe):
        """Repeats `recipe` until it suits, undoing each failure, and gives its result or None."""
        lists = self.statements, self.inputs, self.values, self.visible, self.reported
        lists += self.inner_dims, self.dropouts
        tables = self.weights, self.rows, self.shared_data
        for _ in range(ATTEMPTS):
            copies = [list(items) for items in lists]
            counts = [len(table) for table in tables]
            try:
                return recipe(self)
            except UnsuitableError:
                for items, copy in zip(lists, copies, strict=True):
                    items[:] = copy
                for table, count in zip(tables, counts, strict=True):
                    while len(table) > count:
                        table.popitem()
        return None

    @contextlib.contextmanager
    def scope(self, visible, **state):
        """Recipes see only `visible` and what they add to it, and these attributes differ."""
        state["visible"] = list(visible)
        outer = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(outer)

    # What is legal.

    def can_meet(self, dims) -> bool:
        return can_meet(dims) and (len(row_dims(dims)) < 2 or not self.mesh.is_separable)

    def reducible(self, dims) -> Dims:
        """Those that may be reduced for a result that rows can read again."""
        return fixed_dims(dims) if self.mesh.is_separable else tuple(dims)

    # Adding statements.

    def new_value(self, tensor: Tensor) -> Value:
        require(self.can_meet(tensor.dims))
        self.values.append(Value(f"t{next(self.counter)}", tensor.dims, tensor.dtype))
        self.first_step.tensors[self.values[-1]] = tensor
        return self.values[-1]

    def add_results(self, features, print_cpp, operands, compute) -> list[Value]:
        """`compute` takes a Run and gives tensors, and `print_cpp` takes their values."""
        results = [self.new_value(tensor) for tensor in compute(self.first_step)]

        def execute(run):
            run.tensors.update(zip(results, compute(run), strict=True))

        text = print_cpp(results)
        self.statements.append(Statement(text, list(operands), results, execute, set(features)))
        self.visible += results
        return results

    def add(self, features, expression, operands, compute) -> Value:
        [result] = self.add_results(
            features,
            lambda x: f"Tensor {x[0]} = {expression};",
            operands,
            lambda run: [compute(run)],
        )
        return result

    def add_pair(self, features, expression, operands, compute) -> list[Value]:
        """For a call that gives a struct of two tensors."""

        def print_cpp(pair):
            first, second = pair
            return f"auto [{first}, {second}] = {expression};"

        return self.add_results(features, print_cpp, operands, compute)

    def apply(self, op, template, function, *arguments, meet=True) -> Value:
        """Unless `meet` is false, the dimensions of all operands and the result meet in it."""
        operands = values_in(arguments)
        dims = union(*(x.dims for x in operands)) if meet else ()
        require(self.can_meet(dims))
        result = self.add(
            [op],
            template.format(*map(cpp, arguments)),
            operands,
            lambda run: function(*map(run.resolve, arguments)),
        )
        require(self.can_meet(union(dims, result.dims)))
        return result

    def call(self, name, *arguments, meet=True) -> Value:
        template = f"{name}({', '.join('{}' for _ in arguments)})"
        return self.apply(name, template, getattr(ops, name), *arguments, meet=meet)

    def new_name(self, prefix: str) -> str:
        return f"{prefix}{next(self.counter)}"

    def draw_weights(self, name: str, axes: list[Dims], deviation: float) -> tuple[str, Dims]:
        """Files hold each of `axes` merged. Gives the name, with a place for a layer's number."""
        dims = union(*axes)
        require(can_meet(dims) and not row_dims(dims))
        if self.layers and "{}" not in name:
            name = f"{self.layers.name}.{{}}.{name}"
        for layer in range(self.layers.size if self.layers else 1):
            drawn = self.numbers.standard_normal([size_of(axis) for axis in axes]) * deviation
            self.weights[name.format(layer)] = np.asarray(drawn, np.float32)
        return name, dims

    def new_state(self, name: str, dims: Dims, is_positive=False):
        """Gives functions that read it from a Run, and that assign it a tensor there."""
        require(not self.is_in_scan and not self.is_reporting)
        name, _ = self.draw_weights(name, [(dim,) for dim in dims], 1.0)
        for stored in map(name.format, range(self.layers.size if self.layers else 1)):
            self.state_names.add(stored)
            if is_positive:
                self.weights[stored] = np.abs(self.weights[stored]) + np.float32(0.5)

        def read(run):
            return Tensor(dims, np.asarray(run.weights[name.format(run.layer)], float))

        def assign(run, value: Tensor):
            run.assigned[name.format(run.layer)] = value.spread(dims)

        return read, assign

    def new_weights(self, name: str, axes: list[Dims], deviation=1.0):
        """Gives a function from a Run to the parameter."""
        name, dims = self.draw_weights(name, axes, deviation)

        def read(run):
            stored = name.format(run.layer)
            if stored not in run.parameters:
                array = np.reshape(run.weights[stored], [dim.size for dim in dims]).astype(float)
                run.parameters[stored] = Tensor(dims, array, is_parameter=True)
            return run.parameters[stored]

        return read

    def parameter(self, dims, deviation=None) -> Value:
        """Some start at zero, as biases and the gates of branches do."""
        deviation = float(self.chance(0.93)) if deviation is None else deviation
        name = self.new_name("p") + (".{}" if self.layers and self.chance(0.5) else "")
        if len(dims) > 1 and self.chance(0.15):
            cut = self.rng.randint(1, len(dims))
            axes = [axis for axis in (tuple(dims[:cut]), tuple(dims[cut:])) if axis]
            op, shape = "packed_parameter", f"std::vector<Shape>{cpp(axes)}"
        else:
            axes = [(dim,) for dim in dims]
            op, shape = "parameter", cpp(tuple(dims))
        features = [op, "parameter in a stack"] if self.layers else [op]
        read = self.new_weights(name, axes, deviation)
        return self.add(features, f'm.{op}("{name}", {shape}, zeros())', [], read)

    def input(self, dims, indexed: Dim | None = None, op="input") -> Value:
        dims, batch = tuple(dims), self.mesh.batch
        require(can_meet(dims) and dims == declarable_dims(dims))
        require(all(dim == batch for dim in dims if dim.name == "batch"))
        name = self.new_name("input")
        stored = tuple(sorted(dims, key=lambda dim: dim != batch))
        rows = STEPS * batch.size + self.mesh.eval_rows
        shape = [rows if dim == batch else dim.size for dim in stored]
        if indexed:
            array = self.numbers.integers(indexed.size, size=shape, dtype=np.int32)
        else:
            array = self.numbers.standard_normal(shape, np.float32)
        if op == "labels":
            array[self.numbers.random(shape) < 0.3] = NO_LABEL
        (self.rows if batch in dims else self.shared_data)[name] = array
        wide = array.astype(int if indexed else float)
        limit = f', Dim{{"{indexed.name}", {indexed.size}}}' if indexed else ""
        value = self.add(
            [op],
            f'm.{op}("{name}", {cpp(dims)}{limit})',
            [],
            lambda run: Tensor(stored, wide[run.rows] if batch in dims else wide),
        )
        self.inputs.append(self.statements.pop())
        return value

    # Random choices.

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def choose(self, options):
        options = list(options)
        require(options)
        return self.rng.choice(options)

    def shuffled(self, items) -> tuple:
        return tuple(self.rng.sample(list(items), len(items)))

    def subset(self, items, probability=0.6) -> tuple:
        return self.shuffled([item for item in items if self.chance(probability)])

    def number(self) -> float:
        return self.rng.choice([-1.5, -0.7, 0.3, 0.5, 1, 2])

    def dim_beside(self, dims, may_have_rows=True) -> Dim:
        """Favours large dimensions, which size limits would otherwise make rare."""
        options = self.mesh.dims if may_have_rows and self.has_rows else fixed_dims(self.mesh.dims)
        options = [dim for dim in options if self.can_meet((*dims, dim))]
        require(options)
        weights = [6 if dim == self.mesh.batch else math.log(1 + dim.size) for dim in options]
        return self.rng.choices(options, weights)[0]

    def random_dims(self, rank: int, start=()) -> Dims:
        dims = tuple(start)
        while len(dims) < rank:
            dims += (self.dim_beside(dims),)
        return self.shuffled(dims)

    # Finding operands.

    def array(self, x: Value) -> np.ndarray:
        """At the first step, and in a stack's first layer."""
        return self.first_step.tensors[x].array

    def fresh(self, dims, dtype="f32") -> Value:
        if dtype == "i32":
            return self.input(dims, Dim("kinds", 7))
        if dtype == "boolean":
            ids = self.fresh(dims, "i32")
            return self.apply("operator<", "{} < 4", lambda x: ops.compare(np.less, x, 4), ids)
        return self.input(dims) if row_dims(dims) or self.chance(0.12) else self.parameter(dims)

    def existing(self, dtype, suits) -> Value | None:
        """Mostly one that nothing reads yet, so that chains grow long."""
        options = [x for x in self.visible if x.dtype == dtype and suits(x.dims)]
        if not options or self.chance(0.05):
            return None
        options = (self.unused(options) or options[-4:]) if self.chance(0.75) else options
        # Left alone, reductions would soon leave only small tensors.
        return self.rng.choices(options, [size_of(x.dims) ** 0.4 for x in options])[0]

    def pick(self, dtype="f32", min_rank=1) -> Value:
        found = self.existing(dtype, lambda dims: len(dims) >= min_rank)
        return found or self.fresh(self.random_dims(max(min_rank, self.rng.randint(1, 3))), dtype)

    def partner(self, dims, dtype="f32") -> Value:
        """A value that can be in one op with `dims`."""
        found = self.existing(dtype, lambda other: self.can_meet(union(dims, other)))
        if found and self.chance(0.8):
            return found
        return self.fresh(self.subset(declarable_dims(dims)), dtype)

    def shaped(self, dims) -> Value:
        """Floats with exactly these dimensions, that may depend on earlier values."""
        dims = self.shuffled(dims)
        aliases = set(without(dims, declarable_dims(dims)))
        found = self.existing("f32", lambda other: aliases <= set(other) <= set(dims))
        if not found:
            return self.fresh(dims)
        if len(found.dims) == len(dims):
            return found
        # A softmax would cancel an added term, whose gradient would then be nothing but rounding.
        return self.times(self.fresh(without(dims, row_dims(found.dims))), found)

    def times(self, x, y) -> Value:
        return self.tamed(self.apply("operator*", "{} * {}", lambda x, y: x * y, x, y))

    def tamed(self, x: Value) -> Value:
        """Scaled down if need be, so that later functions neither overflow nor magnify rounding."""
        largest = np.abs(self.array(x)).max()
        if x.dtype != "f32":
            require(largest < 50)
        if x.dtype != "f32" or largest < 6:
            return x
        self.visible.remove(x)
        return self.times(x, float(f"{3 / largest:.1g}"))

    def unused(self, candidates) -> list[Value]:
        used = {x for statement in self.statements for x in statement.operands}
        return [x for x in candidates if x not in used]
