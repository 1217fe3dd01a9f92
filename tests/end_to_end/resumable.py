"""A small GPT-2 job with checkpoints."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support import launchers
from support.commands import DEADLINE_SECONDS, run
from support.compare import assert_tensors_identical
from support.paths import GPT2_REFERENCE
from support.training import Tensors, read_metrics, read_weights

# Dropout is on, and the rows are shuffled anew every five steps.
MODEL = "--set", "layers=2,d_model=32,heads=4,vocab=256,length=16,batch=8"
SQUARE = "--mesh", "batch:2,model:2"
WIDE = "--mesh", "x:4,y:2", "--layout", "length:x,d_model:y,memory_length:y"
MPIRUN = *launchers.MPIRUN, "-np", 4
STEPS = 14
STOPPED = 75
ACROSS_MESHES = 1e-4


@dataclass
class Resumable:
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

    def train(self, *command, steps: int, every: int = 0) -> "Resumable":
        result = run(*command, *self.flags(steps, "--checkpoint-every", every))
        assert "damaged" not in result.stderr
        return self

    def start(self, launcher: str | None, executable: Path, steps: int, every=0) -> launchers.Job:
        command = executable, *self.flags(steps, "--checkpoint-every", every)
        job = launchers.Job(self.folder)
        return job.launch(launcher, 4, *command) if launcher else job.start(*command)

    def await_step(self, step: int, job: launchers.Job):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.logged_steps() < step:
            assert job.processes[0].poll() is None or self.logged_steps() >= step, job.log
            assert time.monotonic() < deadline
            time.sleep(0.001)

    def logged_steps(self) -> int:
        return self.metrics.read_bytes().count(b"\n") if self.metrics.exists() else 0

    def column(self, key: str) -> list:
        return [line[key] for line in read_metrics(self.metrics)]

    def weights(self) -> Tensors:
        return read_weights(self.folder / "weights")

    def assert_identical(self, unbroken: "Resumable"):
        for key in "step", "loss", "grad_norm", "lr":
            assert self.column(key) == unbroken.column(key)
        assert_tensors_identical(self.weights(), unbroken.weights())

    def assert_close(self, unbroken: "Resumable"):
        assert self.column("step") == unbroken.column("step")
        for key in "loss", "grad_norm":
            np.testing.assert_allclose(self.column(key), unbroken.column(key), rtol=ACROSS_MESHES)
        weights = self.weights()
        for name, expected in unbroken.weights().items():
            np.testing.assert_allclose(weights[name], expected, atol=ACROSS_MESHES, err_msg=name)
