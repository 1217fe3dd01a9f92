"""Multiplies two square f32 matrices on all cores. Its arguments are the library and the size."""

import importlib
import itertools
import sys

import numpy as np

from training_speed.peers.serving import serve

TITLES = {"numpy": "NumPy", "torch": "PyTorch"}


def main() -> None:
    name, size = sys.argv[1], int(sys.argv[2])
    library = importlib.import_module(name)
    matrices = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
    left, right, result = library.asarray(matrices)

    def multiply(_: None) -> float:
        return float(library.matmul(left, right, out=result)[0, 0])

    serve(f"{TITLES[name]} {library.__version__}", 0, itertools.repeat(None), multiply)


if __name__ == "__main__":
    main()
