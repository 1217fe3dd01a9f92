#!/usr/bin/env python3
"""Compares the estimates for A100s with the step times that Megatron-LM's authors published.

The sources are Narayanan et al. 2021 (arXiv:2104.04473, Table 1) and Korthikanti et al. 2022
(arXiv:2205.05198, Table 5).
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
UNFUSED_A100 = str(ROOT / "tools/bench/megatron_a100.toml")
# Those runs applied no GELU in a product, and overlapped next to nothing.
AS_MEGATRON = "product_epilogues = false, overlap_percent = 0"
VOCAB, LENGTH = 51200, 2048
RULES = "layers:stage,batch:batch,heads:model,d_ff:model,vocab:model"


@dataclass(frozen=True)
class Run:
    name: str
    heads: int
    width: int
    layers: int
    tensor: int
    stages: int
    interleave: int
    gpus: int
    batch: int
    microbatch: int
    seconds: float
    splits_sequence: bool = False

    def model(self) -> list[str]:
        sizes = f"heads={self.heads},d_model={self.width},layers={self.layers},batch={self.batch}"
        sizes += f",vocab={VOCAB},length={LENGTH}"
        return ["gpt2", "--set", sizes, "--precision", "f16", "--target", "cuda"]

    def layout(self) -> list[str]:
        replicas = self.gpus // self.tensor // self.stages
        return [
            f"--mesh=stage:{self.stages},batch:{replicas},model:{self.tensor}",
            f"--layout={RULES}{',residual_length:model' if self.splits_sequence else ''}",
            f"--microbatches={self.batch // replicas // self.microbatch}",
            f"--interleave={self.interleave}",
            f"--recompute={'selective' if self.splits_sequence else 'full'}",
        ]


def from_rate(name: str, *sizes: int, teraflops: float) -> Run:
    """The 2021 table gives each GPU's rate, by a count that includes recomputation."""
    heads, width, layers, tensor, stages, interleave, gpus, batch, microbatch = sizes
    token = layers * (96 * width**2 + 16 * LENGTH * width) + 6 * VOCAB * width
    seconds = batch * LENGTH * token / (gpus * teraflops * 1e12)
    shape = heads, width, layers, tensor, stages, interleave
    return Run(f"2021 {name}", *shape, gpus, batch, microbatch, seconds)


RUNS_2021 = [
    from_rate("1.7B", 24, 2304, 24, 1, 1, 1, 32, 512, 16, teraflops=137),
    from_rate("3.6B", 32, 3072, 30, 2, 1, 1, 64, 512, 16, teraflops=138),
    from_rate("7.5B", 32, 4096, 36, 4, 1, 1, 128, 512, 16, teraflops=142),
    from_rate("18B", 48, 6144, 40, 8, 1, 1, 256, 1024, 8, teraflops=135),
    from_rate("39B", 64, 8192, 48, 8, 2, 1, 512, 1536, 4, teraflops=138),
    from_rate("76B", 80, 10240, 60, 8, 4, 3, 1024, 1792, 2, teraflops=140),
    from_rate("145B", 96, 12288, 80, 8, 8, 2, 1536, 2304, 2, teraflops=148),
    from_rate("310B", 128, 16384, 96, 8, 16, 2, 1920, 2160, 1, teraflops=155),
    from_rate("530B", 128, 20480, 105, 8, 35, 3, 2520, 2520, 1, teraflops=163),
    from_rate("1T", 160, 25600, 128, 8, 64, 1, 3072, 3072, 1, teraflops=163),
]
RUNS_2022 = [
    Run(f"2022 {name}, {kind}", *sizes, seconds, splits_sequence=kind == "selective")
    for name, sizes, times in [
        ("22B", (64, 6144, 48, 8, 1, 1, 8, 4, 4), (1.42, 1.10)),
        ("175B", (96, 12288, 96, 8, 8, 3, 64, 64, 1), (18.13, 13.75)),
        ("530B", (128, 20480, 105, 8, 35, 3, 280, 280, 1), (49.05, 37.83)),
        ("1T", (160, 25600, 128, 8, 64, 1, 512, 512, 1), (94.42, 71.49)),
    ]
    for kind, seconds in zip(("full", "selective"), times, strict=True)
]
# The constants of UNFUSED_A100 were chosen with these in view, and no others.
FITTED = RUNS_2021[::2]
HELD_OUT = RUNS_2021[1::2] + RUNS_2022


def ask(meshc: Path, *arguments: str, capabilities: str = "") -> Any:
    command = [str(meshc), *arguments, "--format", "json"]
    environment = os.environ | {"MESHC_CAPABILITIES": capabilities}
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment)
    return json.loads(finished.stdout)


def estimate(
    meshc: Path, run: Run, hardware: str = UNFUSED_A100, capabilities: str = AS_MEGATRON
) -> float:
    arguments = *run.model(), *run.layout(), "--hardware", hardware
    report = ask(meshc, "check", *arguments, capabilities=capabilities)
    return float(report["estimate"]["step_seconds"])


def exposed_share(meshc: Path, *check: str) -> float:
    """Of a step on H100s, the communication that meshc's own schedule does not hide."""
    times = ask(meshc, *check, "--hardware", "h100")["estimate"]
    return float(times["communication_seconds"] / times["step_seconds"])


def print_errors(meshc: Path, title: str, runs: list[Run], hardware: str) -> None:
    errors = []
    for run in runs:
        seconds = estimate(meshc, run, hardware)
        errors.append(abs(seconds / run.seconds - 1))
        print(f"{run.name:22}{run.seconds:8.2f} s{seconds:8.2f} s{seconds / run.seconds - 1:+8.1%}")
    print(f"{title}: median error {statistics.median(errors):.1%}, worst {max(errors):.1%}\n")


def print_plans(meshc: Path, hardware: str) -> None:
    for run in RUNS_2021:
        start = time.perf_counter()
        found = ask(meshc, "plan", *run.model(), f"--devices={run.gpus}", "--hardware", hardware)
        took, best = time.perf_counter() - start, found["plans"][0]
        ratio = best["step_seconds"] / estimate(meshc, run, hardware, capabilities="")
        print(f"{run.name:10} {ratio:.2f} of its time, in {took:4.1f} s:", *best["args"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshc", type=Path, default=ROOT / "build/bin/meshc")
    parser.add_argument("--hardware", default=UNFUSED_A100)
    parser.add_argument("--only", choices=["fitted", "held-out", "exposed", "plans"])
    args = parser.parse_args()
    for title, runs in {"fitted": FITTED, "held-out": HELD_OUT}.items():
        if args.only in (None, title):
            print_errors(args.meshc, title, runs, args.hardware)
    if args.only in (None, "exposed"):
        for run in RUNS_2021 + RUNS_2022:
            share = exposed_share(args.meshc, "check", *run.model(), *run.layout())
            print(f"{run.name:22}{share:6.1%} of a step on H100s waits for communication")
    if args.only in (None, "plans"):
        print_plans(args.meshc, args.hardware)


if __name__ == "__main__":
    main()
