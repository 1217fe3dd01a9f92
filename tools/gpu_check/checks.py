"""The kinds of check that look at results."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from gpu_check.commands import Command, Failure
from gpu_check.packer import Packer
from gpu_check.programs import Machine, Program
from gpu_check.references import Fixture, Reference, expected_folder
from gpu_check.results import (
    EXACT,
    METRICS,
    ROUNDED,
    compare_gradients,
    compare_losses,
    output_flags,
    read_metric,
)

GIB = 1 << 30
STATS = "stats.json"
# Parts of the names of cuBLASLt's kernels, whose synchronization is not ours to check.
LIBRARY_KERNELS = ("nvjet", "gemm", "cutlass", "cublas")


@dataclass(frozen=True)
class Check:
    name: str
    most_seconds: ClassVar[float] = 60

    def programs(self) -> list[Program]:
        return []

    def pack(self, packer: Packer) -> None:
        for program in self.programs():
            packer.add(program)

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        """Works in the folder `out`, and says what it found or raises Failure."""
        raise NotImplementedError


def compare_memory(machine: Machine, program: Program, out: Path) -> str:
    """The GPU's use, from --stats, must be within what `meshc check` has promised."""
    used = json.loads((out / STATS).read_text())["gpu_bytes"] - machine.used_bytes
    peak = machine.needs(program).peak_bytes * machine.ranks_on_a_gpu(program)
    if used > peak:
        raise Failure(f"it uses {used / GIB:.2f} GiB, over meshc check's {peak / GIB:.2f}")
    return f"{used / GIB:.2f} of {peak / GIB:.2f} GiB"


@dataclass(frozen=True)
class Training(Check):
    """Losses and gradients match the reference's, within 16 bits' tolerance after --precision."""

    reference: Reference
    build_flags: str = ""
    run_flags: str = ""
    # Fewer than the reference's.
    steps: int | None = None
    # The job ends at this step, and a second one takes up its checkpoint.
    resume_after: int | None = None

    @property
    def program(self) -> Program:
        return self.reference.program.plus(self.build_flags)

    def programs(self) -> list[Program]:
        return [self.program]

    def pack(self, packer: Packer) -> None:
        expected = expected_folder(packer.folder, self.reference)
        if not expected.exists():
            expected.mkdir(parents=True)
            self.reference.record(packer, expected)
        super().pack(packer)

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        expected = expected_folder(machine.pack, self.reference)
        losses = read_metric(expected, "loss")[: self.steps]
        self.train(machine, len(losses), out, seconds)
        tolerance = ROUNDED if "--precision" in self.build_flags else EXACT
        findings = (
            compare_losses(read_metric(out, "loss"), losses, tolerance),
            compare_gradients(out, expected, tolerance),
            compare_memory(machine, self.program, out),
        )
        return ", ".join(findings)

    def train(self, machine: Machine, steps: int, out: Path, seconds: float) -> None:
        deadline = time.monotonic() + seconds

        def start(*flags: str | Path) -> None:
            common = [*self.reference.training_flags(machine.pack), *self.run_flags.split()]
            machine.start(self.program, [*common, *flags], out, deadline - time.monotonic())

        outputs: Command = [*output_flags(out), "--stats", out / STATS]
        if self.resume_after is None:
            return start("--steps", str(steps), *outputs)
        saving: Command = ["--checkpoint-dir", out / "checkpoints"]
        start("--steps", str(self.resume_after), *outputs, *saving)
        start("--steps", str(steps), "--metrics", out / METRICS, *saving)
        if f"resuming after step {self.resume_after}" not in (out / "log").read_text():
            raise Failure("the second job did not resume")
        return None


@dataclass(frozen=True)
class Decoding(Check):
    """Generating gives the tokens that a fixture has from transformers."""

    fixture: Fixture
    beams: int
    build_flags: str = ""

    @property
    def program(self) -> Program:
        return self.fixture.program.plus(f"--for generate --beams {self.beams} {self.build_flags}")

    def programs(self) -> list[Program]:
        return [self.program]

    def pack(self, packer: Packer) -> None:
        self.fixture.copy_to(packer)
        super().pack(packer)

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        weights = machine.pack / "fixtures" / self.fixture.folder
        recorded = json.loads((weights / "generation.json").read_text())
        expected = [run for run in recorded["runs"] if run["beams"] == self.beams][-1]
        prompts, results = out / "prompts.jsonl", out / "tokens.jsonl"
        out.mkdir(parents=True, exist_ok=True)
        prompts.write_text("".join(f'{{"input_ids": {ids}}}\n' for ids in recorded["prompts"]))
        flags: Command = ["--init", weights, "--data", prompts, "--predict", results]
        for key in "max_new_tokens", "stop_id", "length_penalty", "repetition_penalty":
            flags = [*flags, f"--{key.replace('_', '-')}", str((recorded | expected)[key])]
        machine.start(self.program, flags, out, seconds)
        lines = [json.loads(line) for line in results.read_text().splitlines()]
        if [line["ids"] for line in lines] != expected["ids"]:
            raise Failure("the tokens differ from transformers'")
        pairs = zip(lines, expected["logprob"], strict=True)
        if (error := max(abs(line["logprob"] - logprob) for line, logprob in pairs)) > 1e-3:
            raise Failure(f"a log-probability is off by {error:.1e}")
        return f"the same tokens, and log-probabilities within {error:.1e}"


@dataclass(frozen=True)
class Doctor(Check):
    """Each collective gives the right values, at several sizes."""

    program: Program

    def programs(self) -> list[Program]:
        return [self.program]

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        machine.start(self.program, ["--doctor"], out, seconds)
        return "the right values; the log has their times"


@dataclass(frozen=True)
class Sanitizer(Check):
    """The tool of compute-sanitizer that it is named after finds nothing in a step."""

    program: Program

    def programs(self) -> list[Program]:
        return [self.program]

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        wrapper = ["compute-sanitizer", "--tool", self.name, "--error-exitcode", "1"]
        if self.name == "memcheck":
            # The runtime checks every status itself, and libraries probe with calls that fail.
            wrapper += ["--report-api-errors", "no"]
        else:
            for part in LIBRARY_KERNELS:
                wrapper += ["--kernel-name-exclude", f"kns={part}"]
        machine.start(self.program, ["--data", "synthetic", "--steps", "1"], out, seconds, wrapper)
        return "no errors"
