"""Multiplies square matrices on all cores. Its arguments are the library, size and precision."""

import itertools
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from training_speed.peers.serving import serve

Matrices = NDArray[np.float32]
# The library's version, and a step that gives one element of the product.
Product = tuple[str, Callable[[], float]]


def numpy_product(matrices: Matrices, precision: str) -> Product:
    assert precision == "f32"
    left, right, result = matrices
    return np.__version__, lambda: float(np.matmul(left, right, out=result)[0, 0])


def torch_product(matrices: Matrices, precision: str) -> Product:
    import torch

    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    left, right, result = torch.asarray(matrices, dtype=dtype)
    return torch.__version__, lambda: float(torch.matmul(left, right, out=result)[0, 0])


def jax_product(matrices: Matrices, precision: str) -> Product:
    import jax
    import jax.numpy as jnp

    left, right = jnp.asarray(matrices[:2], jnp.bfloat16 if precision == "bf16" else jnp.float32)
    return jax.__version__, lambda: float(jnp.matmul(left, right)[0, 0])


# Each imports only its own library, so that no other takes memory or starts threads.
LIBRARIES = {"NumPy": numpy_product, "PyTorch": torch_product, "JAX": jax_product}


def main() -> None:
    library, size, precision = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    matrices = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
    version, multiply = LIBRARIES[library](matrices, precision)
    serve(f"{library} {version}", 0, itertools.repeat(None), lambda _: multiply())


if __name__ == "__main__":
    main()
