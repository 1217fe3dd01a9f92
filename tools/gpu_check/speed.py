"""Times a step under meshc and under torch.compile, and each of its kernels."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from training_speed.workloads import Sizes, Workload

from gpu_check.checks import STATS, Check, compare_memory
from gpu_check.commands import Command, Failure, execute
from gpu_check.programs import Machine, Program
from gpu_check.results import METRICS, read_metric

WORKLOADS = {
    name: Workload(name, name, sizes, "bf16")
    for name, sizes in {
        "gpt2": Sizes(layers=12, d_model=768, heads=12, vocab=50257, length=1024, batch=16),
        "bert": Sizes(12, 768, heads=12, vocab=30522, length=128, batch=256, max_predictions=20),
        "t5": Sizes(12, 768, heads=12, vocab=32128, length=512, batch=32, target_length=128),
        "llama": Sizes(
            16, 2048, heads=8, vocab=128256, length=2048, batch=4, query_heads=32, d_ff=8192
        ),
    }.items()
}
# They hold compilation, the capture of a graph and the rise of the clocks.
WARM_UP_STEPS = 10
TIMED_STEPS = 40
PROFILED_STEPS = 5
SPEED_AIM = 1.15
TRACE = "trace.json"


def step_seconds(out: Path) -> float:
    return statistics.median(read_metric(out, "step_seconds")[WARM_UP_STEPS:])


def timing_flags(out: Path) -> Command:
    return ["--steps", str(WARM_UP_STEPS + TIMED_STEPS), "--metrics", out / METRICS]


def describe_speed(out: Path) -> str:
    return f"{step_seconds(out) * 1000:.1f} ms a step, last loss {read_metric(out, 'loss')[-1]:.2f}"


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
    program: Program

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
    workload: Workload
    most_seconds: ClassVar[float] = 180

    def run(self, machine: Machine, out: Path, seconds: float) -> str:
        command: Command = [
            *(sys.executable, "-m", "gpu_check.torch_step", "--trace", str(out / TRACE)),
            *("--workload", self.workload.to_json(), *timing_flags(out)),
        ]
        execute(command, out / "log", seconds, folder=machine.pack)
        events = read_trace(out, {"kernel", "gpu_memcpy", "gpu_memset"})
        profile = write_profile(events, machine.results / f"{self.name}.tsv")
        return f"{describe_speed(out)}, {profile}"


def race(name: str, source: str = "") -> tuple[MeshcSpeed, TorchSpeed]:
    workload = WORKLOADS[name]
    program = Program(source or name, f"--set {workload.settings()} --precision bf16")
    return MeshcSpeed(f"speed-{name}", program), TorchSpeed(f"torch-{name}", workload)


def compare_speeds(work: Path, passed: list[str]) -> Iterator[str]:
    for name in WORKLOADS:
        if {f"speed-{name}", f"torch-{name}"} <= set(passed):
            ratio = step_seconds(work / f"torch-{name}") / step_seconds(work / f"speed-{name}")
            verdict = "meets" if ratio >= SPEED_AIM else "misses"
            yield f"{name} has {ratio:.3f} times torch.compile's speed, which {verdict} {SPEED_AIM}"
