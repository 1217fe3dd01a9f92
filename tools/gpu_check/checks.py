"""Each check writes into a folder of its own, and says what it found or raises Failure."""

import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_check.cases import (
    BENCHMARK,
    BENCHMARK_BATCH,
    BENCHMARK_MODEL,
    CPU_MODELS,
    CPU_TRAINING,
    SANITIZED_PROGRAM,
    Case,
)
from gpu_check.commands import Command, Variables, execute
from gpu_check.results import METRICS, compare, output_flags, read_metric

# They hold compilation, the capture of a graph and the rise of the clocks.
WARM_UP_STEPS = 10
TIMED_STEPS = 40
SPEED_AIM = 1.1
# Parts of the names of cuBLASLt's kernels, whose synchronization is not ours to check.
LIBRARY_KERNELS = ("nvjet", "gemm", "cutlass", "cublas")


def shared_gpu_variables(rank: int, ranks: int) -> Variables:
    """NCCL refuses two ranks on one GPU, unless it takes them for two hosts joined by sockets."""
    return {
        "RANK": str(rank),
        "WORLD_SIZE": str(ranks),
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": "127.0.0.1",
        "NCCL_HOSTID": f"gpu-check-{rank}",
        "NCCL_P2P_DISABLE": "1",
        "NCCL_SHM_DISABLE": "1",
        "NCCL_IB_DISABLE": "1",
        "NCCL_SOCKET_IFNAME": "lo",
    }


@dataclass(frozen=True)
class Checks:
    pack: Path
    executables: Path

    def training_flags(self, expected: str) -> Command:
        if expected in CPU_MODELS:
            return CPU_TRAINING
        fixture = self.pack / "fixture"
        runs = json.loads((fixture / "expected.json").read_text())["runs"]
        [run] = (run for run in runs if run["optimizer"] == expected)
        return [
            *("--init", fixture, "--data", fixture / "batch.safetensors", "--no-shuffle"),
            *("--steps", str(len(run["losses"])), "--lr", str(run["lr"])),
            *("--weight-decay", str(run["weight_decay"]), "--clip-norm", str(run["clip_norm"])),
        ]

    def train(self, case: Case, out: Path, seconds: float) -> str:
        command = [self.executables / case.program, *self.training_flags(case.expected)]
        command += [*case.flags, *output_flags(out)]
        if case.ranks == 1:
            execute(command, out / "log", seconds)
        else:
            ranks = [shared_gpu_variables(rank, case.ranks) for rank in range(case.ranks)]
            execute([*command, "--rendezvous", out / "rendezvous"], out / "log", seconds, ranks)
        return compare(out, self.pack / "expected" / case.expected, case.tolerance)

    def sanitize(self, tool: str, out: Path, seconds: float) -> str:
        command: list[str | Path] = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        if tool == "memcheck":
            # The runtime checks every status itself, and libraries probe with calls that fail.
            command += ["--report-api-errors", "no"]
        else:
            for part in LIBRARY_KERNELS:
                command += ["--kernel-name-exclude", f"kns={part}"]
        command += [self.executables / SANITIZED_PROGRAM, "--data", "synthetic", "--steps", "1"]
        execute(command, out / "log", seconds)
        return "no errors"

    def time_meshc(self, out: Path, seconds: float) -> str:
        return time_steps([self.executables / BENCHMARK, "--data", "synthetic"], out, seconds)

    def time_torch(self, out: Path, seconds: float) -> str:
        command = [sys.executable, "-m", "gpu_check.torch_step"]
        return time_steps(command, out, seconds, {"PYTHONPATH": str(self.pack)})


def tokens_per_second(out: Path) -> float:
    seconds = statistics.median(read_metric(out, "step_seconds")[WARM_UP_STEPS:])
    return BENCHMARK_BATCH * BENCHMARK_MODEL["length"] / seconds


def time_steps(
    trainer: Command, out: Path, seconds: float, variables: Variables | None = None
) -> str:
    flags: Command = ["--steps", str(WARM_UP_STEPS + TIMED_STEPS), "--metrics", out / METRICS]
    execute([*trainer, *flags], out / "log", seconds, [variables or {}])
    return f"{tokens_per_second(out):,.0f} tokens/s, last loss {read_metric(out, 'loss')[-1]:.2f}"


def compare_speeds(meshc: Path, torch: Path) -> str:
    ratio = tokens_per_second(meshc) / tokens_per_second(torch)
    verdict = "meets" if ratio >= SPEED_AIM else "misses"
    return (
        f"meshc has {ratio:.3f} times torch.compile's speed, which {verdict} the aim of {SPEED_AIM}"
    )
