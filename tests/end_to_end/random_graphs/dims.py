"""Named dimensions, their places on a random mesh, and arrays that broadcast by name."""

import math
import random
from dataclasses import dataclass

import numpy as np

MAX_DEVICES = 24
MAX_ELEMENTS = 60_000
MAX_RANK = 5
# Reductions longer than this are done in blocks.
LONG = 4096


@dataclass(frozen=True)
class Dim:
    name: str
    size: int
    axes: tuple[str, ...] = ()
    # Padding spreads to the names that a dimension is renamed to, even if they divide.
    may_be_padded: bool = False

    def __str__(self):
        return f"{self.name}_{self.size}"


Dims = tuple[Dim, ...]


def sizes(dims) -> tuple[int, ...]:
    return tuple(dim.size for dim in dims)


def union(*shapes) -> Dims:
    return tuple(dict.fromkeys(dim for shape in shapes for dim in shape))


def without(dims, removed) -> Dims:
    return tuple(dim for dim in dims if dim not in removed)


def replaced(dims, old: Dim, new: Dim) -> Dims:
    return tuple(new if dim == old else dim for dim in dims)


def can_meet(dims) -> bool:
    """Whether one op may have all of these dimensions."""
    axes = [axis for dim in dims for axis in dim.axes]
    return (
        len({dim.name for dim in dims}) == len(dims) <= MAX_RANK
        and len(set(axes)) == len(axes)
        and math.prod(sizes(dims)) <= MAX_ELEMENTS
    )


def cpp_shape(dims) -> str:
    return "Shape{" + ", ".join(map(str, dims)) + "}"


def expand(array, dims: Dims, target: Dims) -> np.ndarray:
    """`array`, whose axes are `dims`, with the axes `target`."""
    ordered = np.transpose(array, [dims.index(dim) for dim in target if dim in dims])
    lined_up = ordered.reshape([dim.size if dim in dims else 1 for dim in target])
    return np.broadcast_to(lined_up, sizes(target))


class Mesh:
    """A random mesh, and the dimensions that have been placed on it."""

    def __init__(self, rng: random.Random, with_padding: bool, with_long_dim: bool):
        self.rng = rng
        self.axes: dict[str, int] = {}
        rank = rng.choice([1, 2, 2, 3])
        while not 1 < math.prod(self.axes.values()) <= MAX_DEVICES:
            self.axes = {name: rng.choice([1, 2, 2, 2, 3, 4]) for name in "xyz"[:rank]}
        self.names_made = 0
        self.dims: list[Dim] = []

        batch_axes = self.random_axes()
        self.batch = Dim("batch", self.ways(batch_axes) * rng.choice([1, 2, 3]), batch_axes)
        self.dims += [self.batch, self.new_dim(rng.choice([3, 5, 9]), ())]
        for factors in [1, 2], [1, 3], [2, 5, 7], [8, 16, 17, 33, 67]:
            self.add_family(rng.choice(factors))
        if with_padding:
            for size in rng.sample([5, 7, 11, 19, 37], 2):
                widest = (max(self.axes, key=self.axes.get),)
                places = widest, self.random_axes(), self.random_axes()
                self.dims += [self.new_dim(size, axes, True) for axes in places]
        if with_long_dim:
            axes = self.random_axes()
            slices = self.ways(axes)
            size = rng.randrange(LONG + 1, LONG + 200) if slices < 3 else LONG // slices + 3
            self.dims += [self.new_dim(size * slices, axes), self.new_dim(size * slices, ())]

    def ways(self, axes) -> int:
        return math.prod(self.axes[axis] for axis in axes)

    def random_axes(self) -> tuple[str, ...]:
        count = min(self.rng.choice([0, 0, 1, 1, 1, 1, 2]), len(self.axes))
        return tuple(self.rng.sample(list(self.axes), count))

    def new_dim(self, size: int, axes=None, may_be_padded=False) -> Dim:
        """By default on any axes that divide it."""
        if axes is None:
            axes = self.random_axes()
            axes = axes if size % self.ways(axes) == 0 else ()
        self.names_made += 1
        return Dim(f"d{self.names_made}", size, axes, may_be_padded)

    def add_family(self, factor: int):
        """Dimensions of one size, between which a rename moves data."""
        places = [self.random_axes() for _ in range(3)]
        size = factor * math.lcm(*map(self.ways, places))
        self.dims += [self.new_dim(size, axes) for axes in places]

    def flags(self, dims: Dims) -> list[str]:
        rules = union([f"{dim.name}:{'+'.join(dim.axes)}" for dim in dims if dim.axes])
        mesh = ",".join(f"{name}:{size}" for name, size in self.axes.items())
        flags = ["--mesh", mesh, "--layout", ",".join(rules)]
        for dim in dims:
            if dim.size % self.ways(dim.axes):
                flags += ["--pad", dim.name]
        return flags
