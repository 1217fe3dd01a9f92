"""Builds a pack's programs and runs every check, within a fixed time."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpu_check.cases import CASES
from gpu_check.checks import Checks, compare_speeds
from gpu_check.commands import Failure, execute

# Ten seconds short of eight minutes, which leaves time to stop a check and report.
TOTAL_SECONDS = 470

Check = Callable[[Path, float], str]


class Report:
    """Runs checks, and prints a line for each, also into results/report.txt."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self.failed: list[str] = []
        self.start = time.monotonic()

    def say(self, line: str) -> None:
        print(line, flush=True)
        with (self.results / "report.txt").open("a") as file:
            print(line, file=file)

    def attempt(self, name: str, most_seconds: float, check: Check) -> bool:
        start = time.monotonic()
        left = self.start + TOTAL_SECONDS - start
        try:
            if left <= 0:
                raise Failure("not run, as the time is up")
            verdict, text = "ok", check(self.results / name, min(most_seconds, left))
        except (Failure, OSError) as failure:
            verdict, text = "FAILED", str(failure)
            self.failed.append(name)
        self.say(f"{verdict:<6} {name:<20} {time.monotonic() - start:4.0f} s  {text}")
        return verdict == "ok"


def name_gpu(out: Path, seconds: float) -> str:
    query = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    execute(["nvidia-smi", *query], out / "log", seconds)
    return "; ".join((out / "log").read_text().splitlines()[1:])


def build(pack: Path, out: Path, seconds: float) -> str:
    start = time.monotonic()
    # Where NCCL is not installed by itself, PyTorch's wheels have brought it.
    wheels = [Path(folder, "nvidia/nccl") for folder in sys.path]
    roots = [f"-DNCCL_ROOT={root}" for root in wheels if root.is_dir()]
    nccl = [] if "NCCL_ROOT" in os.environ else roots[:1]
    configure = ["-DCMAKE_BUILD_TYPE=Release", *nccl]
    execute(["cmake", "-S", pack, "-B", pack / "build", *configure], out / "log", seconds)
    cores = len(os.sched_getaffinity(0))
    left = seconds - (time.monotonic() - start)
    execute(["cmake", "--build", pack / "build", "--parallel", str(cores)], out / "log", left)
    return f"on {cores} cores"


def run_checks(report: Report, checks: Checks) -> None:
    for case in CASES:
        report.attempt(case.name, 30, partial(checks.train, case))
    timed = [
        report.attempt("speed-meshc", 45, checks.time_meshc),
        report.attempt("speed-torch", 180, checks.time_torch),
    ]
    for tool in ("memcheck", "racecheck", "synccheck"):
        report.attempt(tool, 60, partial(checks.sanitize, tool))
    if all(timed):
        report.say(compare_speeds(report.results / "speed-meshc", report.results / "speed-torch"))


def run(pack: Path) -> bool:
    """Whether every check passed."""
    if not (pack / "gpu_check").is_dir() or not (pack / "programs").is_dir():
        raise Failure(f"{pack} is not a pack; make one with `tools/gpu-check pack FOLDER`")
    for program in ("nvidia-smi", "nvcc", "cmake"):
        if shutil.which(program) is None:
            raise Failure(
                f"{program} is not on PATH; run this on a machine with an NVIDIA GPU and its "
                "driver, the CUDA toolkit and CMake"
            )
    results = pack / "results"
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir()
    report = Report(results)
    has_gpu = report.attempt("gpu", 30, name_gpu)
    if has_gpu and report.attempt("build", TOTAL_SECONDS, partial(build, pack)):
        run_checks(report, Checks(pack, pack / "build"))
    outcome = f"failed: {', '.join(report.failed)}" if report.failed else "all checks passed"
    report.say(f"{outcome} ({time.monotonic() - report.start:.0f} s; logs in {results})")
    return not report.failed
