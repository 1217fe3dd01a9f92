"""Dropout, with the random numbers of kernels/random.h at --seed 0."""

import numpy as np

from end_to_end.random_graphs.twin.ops import where
from end_to_end.random_graphs.twin.tensor import Tensor

WORD = 2**64
HALF_WORD = 2**32


def substream(key: int, number: int) -> int:
    z = (key + (number + 1) * 0x9E3779B97F4A7C15) % WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def scramble(x: np.ndarray) -> np.ndarray:
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def unit_numbers(shape, step: int, turn: int, earlier_streams: int) -> np.ndarray:
    stream = substream(substream(substream(0, 0), step) + turn, earlier_streams)
    high, low = map(np.uint32, divmod(stream, HALF_WORD))
    positions = np.arange(np.prod(shape, dtype=int), dtype=np.uint32)
    return np.reshape((scramble(scramble(positions ^ low) + high) >> 8) * 2.0**-24, shape)


def dropout(x: Tensor, rate: float, step: int, turn: int, earlier_dropouts: int) -> Tensor:
    kept = unit_numbers(x.array.shape, step, turn, earlier_dropouts) >= rate
    return where(Tensor(x.dims, kept), x / (1 - rate), 0)
