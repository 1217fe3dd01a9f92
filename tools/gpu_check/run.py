"""Builds a pack's programs and runs its checks, within a fixed time."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpu_check.checks import Check
from gpu_check.commands import Command, Failure, execute
from gpu_check.pack import CONTENTS
from gpu_check.programs import Machine
from gpu_check.speed import compare_speeds


class Report:
    """Runs checks in folders of `work`. Their verdicts and logs are added to two files of
    `results` as they come, so a run that is killed keeps them."""

    def __init__(self, work: Path, results: Path, seconds: float) -> None:
        self.work = work
        self.results = results
        self.passed: list[str] = []
        self.failed: list[str] = []
        self.not_run: list[str] = []
        self.start = time.monotonic()
        self.deadline = self.start + seconds

    def say(self, line: str) -> None:
        print(line, flush=True)
        with (self.results / "report.txt").open("a") as file:
            print(line, file=file)

    def attempt(self, name: str, most_seconds: float, check: Callable[[Path, float], str]) -> bool:
        start = time.monotonic()
        if start >= self.deadline:
            self.not_run.append(name)
            return False
        out = self.work / name
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        (out / "log").touch()
        try:
            verdict, text = "ok", check(out, min(most_seconds, self.deadline - start))
            self.passed.append(name)
        except (Failure, OSError, ValueError, LookupError) as failure:
            # The last two come of an output that is not what it should be.
            verdict, text = "FAILED", str(failure) if type(failure) is Failure else repr(failure)
            self.failed.append(name)
        with (self.results / "log.txt").open("ab") as log:
            log.write(f"==> {name}\n".encode() + (out / "log").read_bytes())
        self.say(f"{verdict:<6} {name:<20} {time.monotonic() - start:4.0f} s  {text}")
        return verdict == "ok"

    def conclude(self) -> bool:
        for verdict in compare_speeds(self.work, self.passed):
            self.say(verdict)
        if self.not_run:
            self.say(f"the time is up; for the rest, pass --only {','.join(self.not_run)}")
        outcome = f"failed: {', '.join(self.failed)}" if self.failed else "no check failed"
        self.say(f"{outcome} ({time.monotonic() - self.start:.0f} s; logs in {self.results})")
        return not self.failed and not self.not_run


def list_gpus(out: Path, seconds: float) -> str:
    query = "--query-gpu=name,compute_cap,driver_version,memory.used"
    command = ["nvidia-smi", query, "--format=csv,noheader"]
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        command.append(f"--id={visible}")
    execute(command, out / "log", seconds)
    return "; ".join((out / "log").read_text().splitlines()[1:])


def with_gpus(machine: Machine, listing: Path) -> Machine:
    """A line ends in the MiB in use, or in [N/A] where the GPU shares the host's memory."""
    gpus = listing.read_text().splitlines()[1:]
    used = gpus[0].rpartition(",")[2].split()[0]
    return replace(machine, gpus=len(gpus), used_bytes=int(used) << 20 if used.isdigit() else 0)


def configuration(pack: Path, checks: list[Check]) -> Command:
    programs = dict.fromkeys(program.name for check in checks for program in check.programs())
    wheels = [wheel for folder in sys.path for wheel in sorted(Path(folder).glob("nvidia/*/"))]
    return [
        *("cmake", "-S", pack, "-B", pack / "build", "-DCMAKE_BUILD_TYPE=Release"),
        f"-DPROGRAMS={';'.join(programs)}",
        f"-DWHEELS={';'.join(map(str, wheels))}",
    ]


def build(pack: Path, checks: list[Check], out: Path, seconds: float) -> str:
    deadline = time.monotonic() + seconds
    # It keeps going, so a program that does not compile fails only its own checks.
    generator, keep_going = ("Ninja", "-k0") if shutil.which("ninja") else ("Unix Makefiles", "-k")
    execute([*configuration(pack, checks), "-G", generator], out / "log", seconds)
    cores = len(os.sched_getaffinity(0))
    command: Command = ["cmake", "--build", pack / "build", "-j", str(cores), "--", keep_going]
    execute(command, out / "log", deadline - time.monotonic())
    return f"on {cores} cores"


def packed_checks(pack: Path) -> list[str]:
    if not (pack / CONTENTS).is_file():
        raise Failure(f"{pack} is not a pack; make one with `tools/gpu-check pack FOLDER`")
    return list(json.loads((pack / CONTENTS).read_text()))


def run(pack: Path, checks: list[Check], results: Path, seconds: float) -> bool:
    """Whether every check passed."""
    for program in ("nvidia-smi", "nvcc", "cmake"):
        if shutil.which(program) is None:
            raise Failure(
                f"{program} is not on PATH; run this on a machine with an NVIDIA GPU and its "
                "driver, the CUDA toolkit and CMake"
            )
    results.mkdir(parents=True, exist_ok=True)
    report = Report(pack / "build/checks", results, seconds)
    if report.attempt("gpu", 30, list_gpus):
        machine = with_gpus(Machine(pack, pack / "build", results), report.work / "gpu/log")
        if any(check.programs() for check in checks):
            report.attempt("build", seconds, partial(build, pack, checks))
        for check in checks:
            report.attempt(check.name, check.most_seconds, partial(check.run, machine))
    return report.conclude()
