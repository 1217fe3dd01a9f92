"""The reference cases of tests/fixtures, for any model."""

import json
import os

from safetensors.numpy import load_file

from support.compare import assert_scalars_close, assert_tensors_close
from support.paths import FIXTURES
from support.training import Tensors, Training, train


def widened(sample: list, matrix: list) -> list:
    """MESHC_WHOLE_MATRIX=1 adds the rest of `matrix` to the usual `sample`."""
    return list(dict.fromkeys(sample + matrix)) if os.environ.get("MESHC_WHOLE_MATRIX") else sample


def seeds(variable: str, usual):
    """The environment variable may name a range to take instead, such as 100:200."""
    chosen = os.environ.get(variable)
    return range(*map(int, chosen.split(":"))) if chosen else usual


class Case:
    def __init__(self, name):
        self.folder = FIXTURES / name
        self.batch = self.folder / "batch.safetensors"
        expected = json.loads((self.folder / "expected.json").read_text())
        self.model = expected["model"]
        self.runs = {run["optimizer"]: run for run in expected["runs"]}
        sizes = ",".join(f"{name}={size}" for name, size in expected["set"].items())
        self.flags = "--config", self.folder / "config.json", "--set", sizes

    def run_flags(self, optimizer) -> tuple:
        """With these, an executable repeats the recorded run."""
        run = self.runs[optimizer]
        return (
            *("--init", self.folder, "--data", self.batch, "--no-shuffle"),
            *("--steps", len(run["losses"]), "--lr", run["lr"]),
            *("--weight-decay", run["weight_decay"], "--clip-norm", run["clip_norm"]),
        )

    def gradients(self) -> Tensors:
        return load_file(self.folder / "gradients.safetensors")

    def assert_matches(self, optimizer, losses, norms, gradients: Tensors):
        assert_tensors_close(gradients, self.gradients())
        assert_scalars_close(losses, self.runs[optimizer]["losses"])
        assert_scalars_close(norms, self.runs[optimizer]["grad_norms"], "gradient norms")

    def train_and_compare(self, executable, optimizer, launcher=()) -> Training:
        training = train(executable, *self.run_flags(optimizer), launcher=launcher)
        self.assert_matches(optimizer, training.losses, training.norms, training.gradients)
        return training
