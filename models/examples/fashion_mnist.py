"""Writes Fashion-MNIST's four .gz files as train.safetensors and test.safetensors, for cnn.cc."""

import argparse
import gzip
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="Debian's is /usr/share/datasets/fashion-mnist")
folder = parser.parse_args().folder

for part, prefix in ("train", "train"), ("test", "t10k"):
    images = gzip.decompress((folder / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
    tensors = {
        "image": np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28),
        "label": np.frombuffer(labels, np.uint8, offset=8),
    }
    save_file(tensors, f"{part}.safetensors")
