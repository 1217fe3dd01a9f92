"""The reference cases of tests/fixtures, for any model."""

import json
import os

from safetensors.numpy import load_file

from support.compare import assert_scalars_close, assert_tensors_close
from support.paths import FIXTURES
from support.training import train


def widened(sample: list, matrix: list) -> list:
    """MESHC_WHOLE_MATRIX=1 adds the rest of `matrix` to the usual `sample`."""
    return list(dict.fromkeys(sample + matrix)) if os.environ.get("MESHC_WHOLE_MATRIX") else sample


class Case:
    def __init__(self, name):
        self.folder = FIXTURES / name
        expected = json.loads((self.folder / "expected.json").read_text())
        self.model = expected["model"]
        self.runs = {run["optimizer"]: run for run in expected["runs"]}
        sizes = ",".join(f"{name}={size}" for name, size in expected["set"].items())
        self.flags = "--config", self.folder / "config.json", "--set", sizes

    def train_and_compare(self, executable, optimizer, launcher=()):
        expected = self.runs[optimizer]
        training = train(
            executable,
            *("--init", self.folder, "--data", self.folder / "batch.safetensors", "--no-shuffle"),
            *("--steps", len(expected["losses"]), "--lr", expected["lr"]),
            *("--weight-decay", expected["weight_decay"], "--clip-norm", expected["clip_norm"]),
            launcher=launcher,
        )
        assert_tensors_close(training.gradients, load_file(self.folder / "gradients.safetensors"))
        assert_scalars_close(training.losses, expected["losses"])
        assert_scalars_close(training.norms, expected["grad_norms"], "gradient norms")
        return training
