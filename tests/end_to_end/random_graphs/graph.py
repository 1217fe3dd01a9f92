"""A model under construction, and the ways in which recipes find their operands."""

import itertools
import math
import random

import numpy as np

from end_to_end.random_graphs.dims import Dim, Dims, Mesh, can_meet, cpp_shape, expand, sizes, union
from end_to_end.random_graphs.evaluation import (
    Evaluation,
    RoundedEvaluation,
    Statement,
    UnsuitableError,
    Value,
    require,
)

ATTEMPTS = 30


class Graph:
    def __init__(self, seed: int):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.mesh = Mesh(self.rng, with_padding=seed % 3 == 1, with_long_dim=seed % 4 == 2)
        self.has_dropout = seed % 3 == 0 or seed % 4 == 0
        self.statements: list[Statement] = []
        self.inputs: list[Statement] = []
        self.visible: list[Value] = []
        self.values: list[Value] = []
        self.weights: dict[str, np.ndarray] = {}
        self.data: dict[str, np.ndarray] = {}
        self.stacks: list[Dim] = []
        self.layers: Dim | None = None  # inside a stack
        self.current = Evaluation(self.weights, vetting=True)
        self.rounded = RoundedEvaluation(self.weights)
        self.counter = itertools.count()

    def attempt(self, recipe):
        """Repeats `recipe` until it suits, undoing each failure. It may never do."""
        lists = self.statements, self.inputs, self.visible, self.values, self.stacks
        for _ in range(ATTEMPTS):
            lengths = [len(items) for items in lists]
            names = {*self.weights, *self.data}
            try:
                recipe(self)
                if not self.layers:
                    added = self.inputs[lengths[1] :] + self.statements[lengths[0] :]
                    self.rounded.require_stable(added, self.current)
            except UnsuitableError:
                for items, length in zip(lists, lengths, strict=True):
                    del items[length:]
                for tensors in self.weights, self.data:
                    for name in tensors.keys() - names:
                        del tensors[name]
            else:
                return

    # Adding statements.

    def new_value(self, dims, dtype="f32") -> Value:
        require(can_meet(dims))
        self.values.append(Value(f"t{next(self.counter)}", tuple(dims), dtype))
        return self.values[-1]

    def add(self, op, cpp, operands, dims, compute, dtype="f32", features=()) -> Value:
        """`compute` takes an Evaluation and gives an array with the axes `dims`."""
        result = self.new_value(dims, dtype)

        def execute(run):
            run[result] = compute(run)

        execute(self.current)
        line = f"Tensor {result} = {cpp};"
        self.statements.append(Statement(line, list(operands), [result], execute, {op, *features}))
        self.visible.append(result)
        return result

    def elementwise(self, op, cpp, function, *operands, dtype=None, jump=None, corner=None):
        """Operands are values or numbers. `jump` and `corner` give the distance to one."""
        values = [x for x in operands if isinstance(x, Value)]
        dims = union(*(x.dims for x in values))

        def compute(run):
            arrays = [expand(run[x], x.dims, dims) if x in values else x for x in operands]
            if jump:
                run.avoid_jump(jump(*arrays))
            if corner:
                run.avoid_corner(corner(*arrays))
            return function(*arrays)

        return self.add(op, cpp.format(*operands), values, dims, compute, dtype or values[0].dtype)

    def parameter(self, dims, initial=None) -> Value:
        dims = tuple(dims)
        require(can_meet(dims))
        name = f"p{next(self.counter)}" + (".{}" if self.layers else "")
        for layer in range(self.layers.size if self.layers else 1):
            drawn = self.numbers.standard_normal(sizes(dims)) if initial is None else initial
            self.weights[name.format(layer)] = np.asarray(drawn, np.float32)
        return self.add(
            "parameter in a stack" if self.layers else "parameter",
            f'm.parameter("{name}", {cpp_shape(dims)}, zeros())',
            [],
            dims,
            lambda run: run.weights[name.format(run.layer)],
        )

    def input(self, dims, indexed: Dim | None = None) -> Value:
        """A file holds one batch, so every step reads the same values."""
        dims = tuple(dims)
        require(can_meet(dims))
        require(all(dim == self.mesh.batch for dim in dims if dim.name == "batch"))
        name = f"input{next(self.counter)}"
        stored = tuple(sorted(dims, key=lambda dim: dim != self.mesh.batch))
        if indexed:
            array = self.numbers.integers(indexed.size, size=sizes(stored), dtype=np.int32)
        else:
            array = self.numbers.standard_normal(sizes(stored), np.float32)
        self.data[name] = array
        limit = f', Dim{{"{indexed.name}", {indexed.size}}}' if indexed else ""
        value = self.add(
            "input",
            f'm.input("{name}", {cpp_shape(dims)}{limit})',
            [],
            dims,
            lambda _: expand(array, stored, dims),
            "i32" if indexed else "f32",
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

    def dim_beside(self, dims) -> Dim:
        """Favours large dimensions, which size limits would otherwise make rare."""
        options = [dim for dim in self.mesh.dims if can_meet((*dims, dim))]
        require(options)
        return self.rng.choices(options, [math.log(1 + dim.size) for dim in options])[0]

    def random_dims(self, rank: int, start=()) -> Dims:
        dims = tuple(start)
        while len(dims) < rank:
            dims += (self.dim_beside(dims),)
        return self.shuffled(dims)

    def fresh(self, dims, dtype="f32") -> Value:
        if dtype == "i32":
            return self.input(dims, Dim("kinds", 7))
        if dtype == "boolean":
            return self.elementwise(
                "operator<", "{} < {}", np.less, self.fresh(dims, "i32"), 4, dtype="boolean"
            )
        return self.parameter(dims) if self.chance(0.85) else self.input(dims)

    def existing(self, dtype, suits) -> Value | None:
        """Mostly a recent value, so that chains grow long, but any may be used again."""
        options = [x for x in self.visible if x.dtype == dtype and suits(x.dims)]
        if not options or self.chance(0.1):
            return None
        options = options[-4:] if self.chance(0.6) else options
        # Left alone, reductions would soon leave only small tensors.
        return self.rng.choices(options, [math.prod(sizes(x.dims)) ** 0.4 for x in options])[0]

    def pick(self, dtype="f32", min_rank=1) -> Value:
        found = self.existing(dtype, lambda dims: len(dims) >= min_rank)
        return found or self.fresh(self.random_dims(max(min_rank, self.rng.randint(1, 3))), dtype)

    def partner(self, dims, dtype="f32") -> Value:
        """A value that can be in one op with `dims`."""
        found = self.existing(dtype, lambda other: can_meet(union(dims, other)))
        return found or self.fresh(self.subset(dims), dtype)

    def shaped(self, dims) -> Value:
        """Floats with exactly these dimensions, that may depend on earlier values."""
        dims = self.shuffled(dims)
        found = self.existing("f32", lambda other: set(other) <= set(dims))
        if found and len(found.dims) == len(dims):
            return found
        fresh = self.fresh(dims)
        if not found:
            return fresh
        # A softmax would cancel an added term, whose gradient would then be nothing but rounding.
        return self.tamed(self.elementwise("operator*", "{} * {}", np.multiply, fresh, found))

    def tamed(self, x: Value) -> Value:
        """Scaled down if need be, so that later functions neither overflow nor magnify rounding."""
        largest = np.abs(self.current[x]).max()
        if largest < 6:
            return x
        scaled = self.elementwise(
            "operator*", "{} * {}", np.multiply, x, float(f"{3 / largest:.1g}")
        )
        self.visible.remove(x)
        return scaled

    def unused(self, candidates) -> list[Value]:
        used = {x for statement in self.statements for x in statement.operands}
        return [x for x in candidates if x not in used]
