"""Arrays with named dimensions that remember how to take a gradient back to their operands."""

import contextlib
import itertools
from contextvars import ContextVar

import numpy as np

from end_to_end.random_graphs.dims import Dims, require, union, without

# f32 may land on the other side of a jump or a corner that is nearer than this.
CLEARANCE = 3e-5
LARGEST_VALUE = 1e4


class Arithmetic:
    """Exact, as far as float64 is."""

    def rounded(self, array):
        return array

    def summed(self, total, magnitude):
        return total


class RoundingArithmetic(Arithmetic):
    """Errs about as much as f32 does, and differently for each seed."""

    def __init__(self, seed: int):
        self.numbers = np.random.default_rng(seed)
        self.scale = self.numbers.uniform(1, 2)

    def rounded(self, array):
        """Equal numbers stay equal, as they do in an elementwise kernel."""
        return np.float64(np.float32(array * self.scale)) / self.scale

    def summed(self, total, magnitude):
        """Equal sums do not, since the order of their terms is free."""
        return total + 2.0**-24 * magnitude() * self.numbers.uniform(-1, 1, np.shape(total))


_arithmetic: ContextVar[Arithmetic] = ContextVar("arithmetic")
_rows: ContextVar[int] = ContextVar("rows")
_avoids_kinks: ContextVar[bool] = ContextVar("avoids_kinks")
_serials = itertools.count()


@contextlib.contextmanager
def computing(rows: int, arithmetic: Arithmetic, avoids_kinks=True):
    """Within this, the batch has so many rows."""
    tokens = _rows.set(rows), _arithmetic.set(arithmetic), _avoids_kinks.set(avoids_kinks)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        for token in tokens:
            token.var.reset(token)


def sizes(dims) -> tuple[int, ...]:
    rows = _rows.get()
    return tuple(dim.per_row * rows or dim.size for dim in dims)


def avoid_jump(distance):
    require(np.all(np.abs(distance) > CLEARANCE) or not _avoids_kinks.get())


def avoid_corner(distance):
    """The manual says what happens at an exact tie."""
    avoid_jump(np.where(distance == 0, 1, distance))


class Tensor:
    """Each of `pullbacks` is an operand, and a function from this cotangent to that operand's."""

    def __init__(self, dims, array, pullbacks=(), is_parameter=False):
        self.dims: Dims = tuple(dims)
        self.array = np.asarray(array)
        self.pullbacks = [(x, back) for x, back in pullbacks if x.is_learned]
        self.is_learned = is_parameter or bool(self.pullbacks)
        self.serial = next(_serials)
        assert self.array.shape == sizes(self.dims)

    @property
    def dtype(self) -> str:
        return {"f": "f32", "i": "i32", "b": "boolean"}[self.array.dtype.kind]

    def lined_up(self, dims: Dims) -> np.ndarray:
        """With the axes `dims`, of size 1 where it lacks one."""
        if dims == self.dims:
            return self.array
        ordered = self.array.transpose([self.dims.index(dim) for dim in dims if dim in self.dims])
        return ordered[tuple(slice(None) if dim in self.dims else None for dim in dims)]

    def spread(self, dims: Dims) -> np.ndarray:
        return np.broadcast_to(self.lined_up(dims), sizes(dims))

    def __add__(self, other):
        return elementwise(np.add, [self, other], lambda g, *_: g, lambda g, *_: g)

    def __sub__(self, other):
        return elementwise(np.subtract, [self, other], lambda g, *_: g, lambda g, *_: -g)

    def __mul__(self, other):
        return elementwise(
            np.multiply, [self, other], lambda g, _, x, y: g * y, lambda g, _, x, y: g * x
        )

    def __truediv__(self, other):
        return elementwise(
            np.divide, [self, other], lambda g, z, _, y: g / y, lambda g, z, _, y: -g * z / y
        )

    def __neg__(self):
        return elementwise(np.negative, [self], lambda g, *_: -g, is_exact=True)

    def __rsub__(self, number):
        return -self + number

    def __rtruediv__(self, number):
        return Tensor((), float(number)) / self

    __radd__, __rmul__ = __add__, __mul__


def add_up(array, axes: tuple[int, ...]):
    total = array.sum(axes)
    if not axes or array.dtype.kind != "f":
        return total
    return _arithmetic.get().summed(total, lambda: np.sqrt(np.square(array).sum(axes)))


def running_sum(array, axis: int):
    total = array.cumsum(axis)
    if array.dtype.kind != "f":
        return total
    return _arithmetic.get().summed(total, lambda: np.sqrt(np.square(array).cumsum(axis)))


def sum_to(array, dims: Dims, kept: Dims):
    """`array`, which broadcasts to `dims`, summed to the axes `kept`."""
    array = np.broadcast_to(array, sizes(dims))
    if dims == kept:
        return array
    gone = without(dims, kept)
    left = without(dims, gone)
    total = np.asarray(add_up(array, tuple(map(dims.index, gone))))
    return total.transpose([left.index(dim) for dim in kept])


def elementwise(function, operands, *slopes, is_exact=False) -> Tensor:
    """Operands are tensors or numbers. A slope takes the cotangent, the result and the operands."""
    dims = union(*(x.dims for x in operands if isinstance(x, Tensor)))
    arrays = [x.lined_up(dims) if isinstance(x, Tensor) else x for x in operands]
    result = np.asarray(function(*arrays))
    if result.dtype.kind != "f":
        return Tensor(dims, result)
    require(np.abs(result).max() < LARGEST_VALUE)
    rounded = _arithmetic.get().rounded
    if not is_exact:
        result = rounded(result)

    def pullback(x, slope):
        return x, lambda g: sum_to(rounded(slope(g, result, *arrays)), dims, x.dims)

    pairs = zip(operands, slopes, strict=False)
    return Tensor(dims, result, [pullback(x, f) for x, f in pairs if f and isinstance(x, Tensor)])


def moved(x: Tensor, dims, move, fill=0) -> Tensor:
    """`move` rearranges a tensor of the positions of x's entries. Where it gives -1 is `fill`."""
    count = x.array.size
    sources = np.asarray(move(Tensor(x.dims, np.arange(count).reshape(x.array.shape))))
    array = np.append(x.array, np.asarray(fill, x.array.dtype))[sources]

    def back(g):
        def scattered(terms):
            return np.bincount(sources.ravel() + 1, np.ravel(terms), count + 1)[1:]

        total = _arithmetic.get().summed(scattered(g), lambda: np.sqrt(scattered(np.square(g))))
        return total.reshape(x.array.shape)

    return Tensor(dims, array, [(x, back)])


def behind(result: Tensor) -> list[Tensor]:
    """The tensors that a gradient of `result` reaches, last first."""
    found, pending = {result}, [result]
    while pending:
        new = {x for x, _ in pending.pop().pullbacks} - found
        found |= new
        pending += new
    return sorted(found, key=lambda x: -x.serial)


def cotangents(loss: Tensor) -> dict[Tensor, np.ndarray]:
    found = {loss: np.ones(())}
    for y in behind(loss):
        for x, back in y.pullbacks:
            term = back(found[y])
            # Terms that cancel here leave rounding, which Adafactor would scale up to a whole step.
            found[x] = add_up(np.stack([found[x], term]), (0,)) if x in found else term
    return found
