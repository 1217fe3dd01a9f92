"""Times a step of GPT-2 under meshc and under torch.compile, and each of its kernels."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from gpu_check.checks import STATS, Check, compare_memory
from gpu_check.commands import Command, Failure, execute
from gpu_check.programs import Machine, Program
from gpu_check.results import METRICS, read_metric

SIZES = {"layers": 12, "d_model": 768, "heads": 12, "vocab": 50257, "length": 1024, "batch": 16}
SETTINGS = ",".join(f"{name}={size}" for name, size in SIZES.items())
BENCHMARK = Program("gpt2", f"--set {SETTINGS},dropout=0 --precision bf16")
# They hold compilation, the capture of a graph and the rise of the clocks.
WARM_UP_STEPS = 10
TIMED_STEPS = 40
PROFILED_STEPS = 5
SPEED_AIM = 1.1
TRACE = "trace.json"


def tokens_per_second(out: Path) -> float:
    seconds = statistics.median(read_metric(out, "step_seconds")[WARM_UP_STEPS:])
    return SIZES["batch"] * SIZES["length"] / seconds


def timing_flags(out: Path) -> Command:
    return ["--steps", str(WARM_UP_STEPS + TIMED_STEPS), "--metrics", out / METRICS]


def describe_speed(out: Path) -> str:
    return f"{tokens_per_second(out):,.0f} tokens/s, last loss {read_metric(out, 'loss')[-1]:.2f}"


def read_trace(out: Path, categories: Collection[str]) -> list[dict[str, Any]]:
    """Both write Chrome's format."""
    events = json.loads((out / TRACE).read_text())["traceEvents"]
    return [event for event in events if event.get("cat") in categories]


def write_profile(events: list[dict[str, Any]], path: Path) -> str:
    """A row for each kernel, the costliest first, with its time and calls in one step."""
    if not events:
        raise Failure("the trace holds no kernel")
    times: dict[str, list[float]] = defaultdict(list)
    for event in events:
        times[event["name"]].append(event["dur"] / PROFILED_STEPS)
    total = sum(map(sum, times.values()))
    lines = ["microseconds\tshare\tcalls\tkernel\n"]
    for name, calls in sorted(times.items(), key=lambda item: -sum(item[1])):
        spent, count = sum(calls), len(calls) / PROFILED_STEPS
        lines.append(f"{spent:.1f}\t{spent / total:.1%}\t{count:g}\t{name}\n")
    path.write_text("".join(lines))
    return f"kernels take {total / 1000:.1f} ms in {path.name}"


@dataclass(frozen=True)
class MeshcSpeed(Check):
    program: Program = BENCHMARK

    def programs(self) -> list[Program]:
        return [self.program]

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        deadline = time.monotonic() + seconds
        data = "--data", "synthetic"
        machine.start(
            self.program, [*data, *timing_flags(out), "--stats", out / STATS], out, seconds
        )
        # A trace turns graphs off, so it takes a run of its own.
        tracing: Command = ["--steps", str(WARM_UP_STEPS + PROFILED_STEPS), "--trace", out / TRACE]
        machine.start(self.program, [*data, *tracing], out, deadline - time.monotonic())
        events = [e for e in read_trace(out, {"compute"}) if e["args"]["step"] > WARM_UP_STEPS]
        profile = write_profile(events, machine.results / f"{self.name}.tsv")
        return f"{describe_speed(out)}, {profile}, {compare_memory(machine, self.program, out)}"


@dataclass(frozen=True)
class TorchSpeed(Check):
    most_seconds: ClassVar[float] = 180

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        command: Command = [sys.executable, "-m", "gpu_check.torch_step", "--trace", out / TRACE]
        execute([*command, *timing_flags(out)], out / "log", seconds, folder=machine.pack)
        events = read_trace(out, {"kernel", "gpu_memcpy", "gpu_memset"})
        profile = write_profile(events, machine.results / f"{self.name}.tsv")
        return f"{describe_speed(out)}, {profile}"


def compare_speeds(meshc: Path, torch: Path) -> str:
    ratio = tokens_per_second(meshc) / tokens_per_second(torch)
    verdict = "meets" if ratio >= SPEED_AIM else "misses"
    return (
        f"meshc has {ratio:.3f} times torch.compile's speed, which {verdict} the aim of {SPEED_AIM}"
    )
