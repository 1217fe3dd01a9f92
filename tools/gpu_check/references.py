"""Training runs with known results, which a pack keeps in a folder of `expected` for each."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_check.commands import Command
from gpu_check.packer import Packer
from gpu_check.programs import CHECKOUT, Program, digest_name
from gpu_check.results import GRADIENTS, METRICS, output_flags


@dataclass(frozen=True)
class Fixture:
    """PyTorch's results, in a folder of tests/fixtures."""

    folder: str
    model: str
    sizes: str
    optimizer: str = "adamw"

    @property
    def program(self) -> Program:
        config = f"--config fixtures/{self.folder}/config.json"
        return Program(self.model, f"{config} --set {self.sizes} --optimizer {self.optimizer}")

    def read_run(self, pack: Path) -> dict[str, Any]:
        """A fixture without runs has the loss of one step, which no setting changes."""
        expected = json.loads((pack / "fixtures" / self.folder / "expected.json").read_text())
        if "runs" not in expected:
            return {"losses": [expected["loss"]]}
        return dict(next(run for run in expected["runs"] if run["optimizer"] == self.optimizer))

    def training_flags(self, pack: Path) -> Command:
        fixture = f"fixtures/{self.folder}"
        flags = ["--init", fixture, "--data", f"{fixture}/batch.safetensors", "--no-shuffle"]
        for key, value in self.read_run(pack).items():
            if key in ("lr", "weight_decay", "clip_norm"):
                flags += [f"--{key.replace('_', '-')}", str(value)]
        return flags

    def copy_to(self, packer: Packer) -> Path:
        copy = packer.folder / "fixtures" / self.folder
        shutil.copytree(CHECKOUT / "tests/fixtures" / self.folder, copy, dirs_exist_ok=True)
        return copy

    def record(self, packer: Packer, expected: Path) -> None:
        shutil.copy(self.copy_to(packer) / GRADIENTS, expected)
        losses = self.read_run(packer.folder)["losses"]
        (expected / METRICS).write_text("".join(f'{{"loss": {loss}}}\n' for loss in losses))


@dataclass(frozen=True)
class CpuRun:
    """The CPU target's results, on one device in f32."""

    model: str
    sizes: str
    training: str = "--data synthetic"
    steps: int = 4

    @property
    def program(self) -> Program:
        return Program(self.model, f"--set {self.sizes}")

    def training_flags(self, pack: Path) -> Command:
        return self.training.split()

    def record(self, packer: Packer, expected: Path) -> None:
        flags = [*self.training.split(), "--steps", str(self.steps), *output_flags(expected)]
        packer.run_on_cpu(self.program, flags)


Reference = Fixture | CpuRun


def expected_folder(pack: Path, reference: Reference) -> Path:
    return pack / "expected" / digest_name(reference.model, repr(reference))
