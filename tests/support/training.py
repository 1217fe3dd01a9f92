"""Runs a compiled executable and reads back everything that it writes."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from support.commands import run

Tensors = dict[str, np.ndarray]


@dataclass
class Training:
    losses: list[float]
    norms: list[float]
    gradients: Tensors  # of the first step
    weights: Tensors  # after the last step
    stats: dict
    saved: Path  # a folder for --init


def train(executable: Path, *args, launcher=()) -> Training:
    """Trains for at least one step, with outputs in a new folder beside the executable."""
    folder = Path(tempfile.mkdtemp(prefix=f"{executable.name}-run-", dir=executable.parent))
    outputs = {
        "--metrics": folder / "metrics.jsonl",
        "--save-gradients": folder / "gradients.safetensors",
        "--stats": folder / "stats.json",
        "--save": folder / "weights",
    }
    run(*launcher, executable, *args, *(word for output in outputs.items() for word in output))
    steps = read_metrics(outputs["--metrics"])
    return Training(
        losses=[step["loss"] for step in steps],
        norms=[step["grad_norm"] for step in steps],
        gradients=load_file(outputs["--save-gradients"]),
        weights=read_weights(outputs["--save"]),
        stats=json.loads(outputs["--stats"].read_text()),
        saved=outputs["--save"],
    )


def initial_weights(executable: Path) -> Path:
    """A new folder for --init, beside the executable."""
    folder = Path(tempfile.mkdtemp(prefix=f"{executable.name}-initial-", dir=executable.parent))
    run(executable, "--steps", 0, "--save", folder)
    return folder


def read_metrics(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_weights(folder: Path) -> Tensors:
    return load_file(folder / "model.safetensors")


def write_tensors(path: Path, tensors: Tensors) -> Path:
    # safetensors writes an array's memory as it lies, whatever its strides.
    save_file({name: np.array(tensor, order="C") for name, tensor in tensors.items()}, path)
    return path


def write_weights(folder: Path, tensors: Tensors) -> Path:
    """A folder for --init."""
    folder.mkdir()
    write_tensors(folder / "model.safetensors", tensors)
    return folder
