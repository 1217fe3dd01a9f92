"""A random mesh, its strategies, and the dimensions that have been placed on it."""

import enum
import math
import random

from end_to_end.random_graphs.dims import Dim, Dims, size_of, union, without

MAX_DEVICES = 18
MAX_BATCH = 24
# Reductions longer than this are done in blocks.
LONG = 4096


class Rows(enum.Enum):
    """What a model does with its rows, which decides the strategies that must accept it."""

    INDEPENDENT = "independent rows"
    SHARE_DATA = "rows that share statistics of the data"
    COUPLED = "rows that read each other"
    ORDERED = "rows whose order matters"


class Mesh:
    def __init__(self, rng: random.Random):
        self.rng = rng
        self.names_made = 0
        self.rows = rng.choices(list(Rows), [60, 8, 18, 14])[0]
        self.is_separable = self.rows in (Rows.INDEPENDENT, Rows.SHARE_DATA)
        self.microbatches = rng.choice([1, 1, 2, 2, 3, 4]) if self.is_separable else 1
        self.stages = rng.choice([1, 1, 1, 1, 2, 2, 3])
        self.interleave = rng.choice([1, 1, 2]) if self.stages > 1 else 1
        self.zero = rng.choice([0, 1, 2, 3, 3])
        self.recompute = rng.choice(["none", "selective", "full"])
        self.stage_position = rng.randrange(4)
        self.draw_axes()
        self.draw_batch()
        self.draw_evaluation()
        self.draw_dims()

    def draw_axes(self):
        rank = self.rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3])
        while True:
            self.axes = {name: self.rng.choice([1, 2, 2, 2, 3, 4]) for name in "xyz"[:rank]}
            if self.ways(self.axes) * self.stages <= MAX_DEVICES:
                return

    def draw_batch(self):
        rng = self.rng
        axes = self.random_axes() or self.random_axes()
        if self.ways(axes) * self.microbatches > MAX_BATCH:
            axes = axes[:1]
        ways = self.ways(axes)
        padding = rng.randrange(ways) if rng.random() < 0.15 else 0
        # The rows of a microbatch and of an evaluation's batch are multiples of this.
        self.row_unit = ways if padding else math.lcm(ways, rng.choice([1, 2]))
        least = self.row_unit * self.microbatches
        size = least * (rng.choice([1, 2, 3]) if 3 * least <= MAX_BATCH else 1) - padding
        # Where the order of the rows matters, the batch is a dimension like any other.
        per_row = int(self.rows != Rows.ORDERED)
        self.batch = Dim("batch", size, axes, padding > 0, per_row)
        self.expert_batch = self.batch._replace(name="expert_batch", axes=self.row_axes(1))
        self.row_aliases: dict[Dims, Dim] = {}
        if self.is_separable and not padding and 2 * size <= MAX_BATCH and rng.random() < 0.15:
            self.add_outer_batch()

    def add_outer_batch(self):
        inner = self.batch
        axes = without(self.random_axes(), inner.axes)[:1]
        outer = Dim("outer_batch", self.ways(axes) * self.rng.choice([1, 2]), axes)
        size = outer.size * inner.size
        self.batch = inner._replace(size=size, axes=axes + inner.axes, halves=(outer, inner))

    def draw_evaluation(self):
        rng, per_row = self.rng, self.batch.per_row
        unit = self.row_unit * size_of(self.batch.halves[:1])
        self.eval_batch = unit * rng.choice([1, 2, 3]) if per_row and rng.random() < 0.4 else None
        rows = self.eval_batch or math.ceil(self.batch.size / self.microbatches)
        if self.rows == Rows.INDEPENDENT:
            self.eval_rows = rows * rng.randrange(3) + rng.randint(1, max(rows - 1, 1))
        else:
            self.eval_rows = rng.randint(1, max(rows - 1, 1)) if per_row else rows
        self.has_partial_batch = self.eval_rows % rows != 0

    def draw_dims(self):
        rng = self.rng
        self.dims = [self.batch, self.new_dim(rng.choice([3, 5, 9]), ())]
        for factors in [1, 2], [1, 3], [2, 5, 7, 8, 16, 17, 33, 67]:
            self.add_family(rng.choice(factors))
        if self.axes and rng.random() < 0.3:
            for size in rng.sample([5, 7, 11, 19, 37], 2):
                widest = (max(self.axes, key=self.axes.get),)
                self.dims += [self.new_dim(size, a, True) for a in (widest, self.random_axes())]
        if rng.random() < 0.08:
            axes = self.random_axes()
            slices = self.ways(axes)
            size = rng.randrange(LONG + 1, LONG + 200) if slices < 3 else LONG // slices + 3
            self.dims += [self.new_dim(size * slices, axes), self.new_dim(size * slices, ())]

    def ways(self, axes) -> int:
        return math.prod(self.axes[axis] for axis in axes)

    def random_axes(self) -> tuple[str, ...]:
        count = min(self.rng.choice([0, 0, 1, 1, 1, 1, 2]), len(self.axes))
        return tuple(self.rng.sample(list(self.axes), count))

    def axes_dividing(self, size: int) -> tuple[str, ...]:
        axes = self.random_axes()
        return axes if size % self.ways(axes) == 0 else ()

    def row_axes(self, per_row: int) -> tuple[str, ...]:
        return self.axes_dividing(self.row_unit * per_row)

    def new_name(self, prefix: str) -> str:
        self.names_made += 1
        return f"{prefix}{self.names_made}"

    def new_dim(self, size: int, axes=None, may_be_padded=False) -> Dim:
        """By default on any axes that divide it."""
        axes = self.axes_dividing(size) if axes is None else axes
        return Dim(self.new_name("d"), size, axes, may_be_padded)

    def add_family(self, factor: int):
        """Dimensions of one size, between which a rename moves data."""
        places = [self.random_axes() for _ in range(3)]
        size = factor * math.lcm(*map(self.ways, places))
        self.dims += [self.new_dim(size, axes) for axes in places]

    def row_alias(self, parts: Dims) -> Dim:
        """The one dimension that `parts`, of which one is the batch, are flattened to."""
        if parts not in self.row_aliases:
            size = size_of(parts)
            per_row = size // self.batch.size
            axes, padded = self.row_axes(per_row), self.batch.may_be_padded
            self.row_aliases[parts] = Dim(self.new_name("rows"), size, axes, padded, per_row, parts)
        return self.row_aliases[parts]

    def new_layers(self, is_pipelined: bool) -> Dim:
        if not is_pipelined:
            return Dim(self.new_name("layers"), self.rng.choice([1, 2, 2, 3, 3, 4]))
        chunks = self.stages * self.interleave
        size = chunks * (self.rng.choice([1, 2]) if chunks < 5 else 1)
        if size > self.stages:
            size -= self.stage_position % self.stages
        return Dim(self.new_name("layers"), size, ("stage",))

    def flags(self, dims: Dims) -> list[str]:
        axes = [f"{name}:{size}" for name, size in self.axes.items()]
        if self.stages > 1:
            axes.insert(self.stage_position, f"stage:{self.stages}")
        dims = union(*(dim.halves or [dim] for dim in dims))
        rules = union([f"{dim.name}:{'+'.join(dim.axes)}" for dim in dims if dim.axes])
        padded = [dim.name for dim in dims if dim.may_be_padded and dim.size % self.ways(dim.axes)]
        options = {
            "--mesh": ",".join(axes),
            "--layout": ",".join(rules),
            "--pad": ",".join(padded),
            "--microbatches": self.microbatches > 1 and self.microbatches,
            "--interleave": self.interleave > 1 and self.interleave,
            "--zero": self.zero,
            "--recompute": self.recompute != "none" and self.recompute,
            "--eval-batch": self.eval_batch,
        }
        return [word for flag, value in options.items() if value for word in (flag, str(value))]

    def features(self, dims: Dims) -> set[str]:
        traits = {
            self.rows.value: True,
            f"mesh of rank {len(self.axes)}": True,
            f"--zero {self.zero}": self.ways(self.batch.axes) > 1,
            f"--recompute {self.recompute}": True,
            "mesh dimension of size 1": 1 in self.axes.values(),
            "dimension on two axes": any(len(dim.axes) > 1 for dim in dims),
            "long dimension": any(dim.size > LONG for dim in dims),
            "outer_batch": self.batch.halves,
            "padded batch": self.batch.may_be_padded,
            "partial last batch": self.has_partial_batch,
            "pipeline": self.stages > 1,
            "uneven stages": any("stage" in dim.axes and dim.size % self.stages for dim in dims),
        }
        flags = {"--pad", "--microbatches", "--interleave", "--eval-batch"} & {*self.flags(dims)}
        return flags | {name for name, present in traits.items() if present}
