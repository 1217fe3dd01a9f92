"""A small GPT-2 job with checkpoints, on the executables that test_repeatability.py builds."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from support.commands import DEADLINE_SECONDS, run
from support.compare import assert_tensors_identical
from support.paths import GPT2_REFERENCE
from support.training import Tensors, read_metrics, read_weights

# Dropout is on, and the rows are shuffled anew every five steps.
MODEL = "--set", "layers=2,d_model=32,heads=4,vocab=256,length=16,batch=8"
SQUARE = "--mesh", "batch:2,model:2"
MPIRUN = "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 4
STOPPED = 75


@dataclass
class Job:
    folder: Path

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.jsonl"

    def flags(self, steps: int, *more) -> list:
        self.folder.mkdir(exist_ok=True)
        return [
            *("--data", GPT2_REFERENCE / "batch.safetensors", "--steps", steps, "--threads", 1),
            *("--lr", 3e-3, "--warmup-steps", 8, "--weight-decay", 0.1),
            *("--metrics", self.metrics, "--save", self.folder / "weights"),
            *("--checkpoint-dir", self.checkpoints, *more),
        ]

    def train(self, *command, steps: int, every: int = 0) -> "Job":
        result = run(*command, *self.flags(steps, "--checkpoint-every", every))
        assert "damaged" not in result.stderr
        return self

    @contextlib.contextmanager
    def running(self, *command, steps: int, every: int = 0) -> Iterator[subprocess.Popen]:
        words = [str(word) for word in (*command, *self.flags(steps, "--checkpoint-every", every))]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                # mpirun ends its ranks on SIGTERM, but could not after SIGKILL.
                process.terminate()

    def await_step(self, step: int, process: subprocess.Popen):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.logged_steps() < step:
            assert process.poll() is None or self.logged_steps() >= step
            assert time.monotonic() < deadline
            time.sleep(0.001)

    def logged_steps(self) -> int:
        return self.metrics.read_bytes().count(b"\n") if self.metrics.exists() else 0

    def column(self, key: str) -> list:
        return [line[key] for line in read_metrics(self.metrics)]

    def weights(self) -> Tensors:
        return read_weights(self.folder / "weights")

    def assert_identical(self, unbroken: "Job"):
        for key in "step", "loss", "grad_norm", "lr":
            assert self.column(key) == unbroken.column(key)
        assert_tensors_identical(self.weights(), unbroken.weights())


def signal_rank(mpirun: subprocess.Popen, rank: int, number: signal.Signals):
    """Signals one of the processes that this mpirun started."""
    for children in Path(f"/proc/{mpirun.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            variables = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
            if f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables:
                os.kill(int(child), number)
                return
    raise AssertionError(f"mpirun has no rank {rank}")
