#!/usr/bin/env python3
"""Estimates Llama 3 on H100s: TorchTitan's published runs, and plans beside an expert's layouts.

The runs are from the folder benchmarks of pytorch/torchtitan, at commit b5bcd76c6. Where they
give a rate with and one without asynchronous tensor parallelism, this takes the first.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from megatron_runs import ROOT, ask, exposed_share

SLOWER_H100 = str(ROOT / "tools/bench/torchtitan_h100.toml")
SIZES = {
    "8B": "layers=32,d_model=4096,d_ff=14336,query_heads=32",
    "70B": "layers=80,d_model=8192,d_ff=28672,query_heads=64",
}
DEVICES, LENGTH = 64, 8192
STEP_TOKENS = 1 << 20


def model(name: str, length: int, batch: int) -> list[str]:
    sizes = f"{SIZES[name]},heads=8,vocab=128256,length={length},batch={batch}"
    return ["llama", "--set", sizes, "--precision", "bf16", "--target", "cuda"]


def layout(*, batch: int, tensor: int, stages: int = 1, context: int = 1) -> list[str]:
    mesh = f"stage:{stages},batch:{batch},ctx:{context},model:{tensor}"
    rules = "layers:stage,batch:batch,length:ctx,residual_length:ctx+model"
    return ["--mesh", mesh, "--layout", f"{rules},heads:model,d_ff:model,vocab:model"]


@dataclass(frozen=True)
class Run:
    name: str
    shards: int
    tensor: int
    batch: int
    recompute: str
    tokens_per_gpu_second: float


RUNS = [
    Run("8B", 8, 1, 16, "selective", 6667),
    Run("8B", 128, 1, 256, "selective", 6514),
    Run("8B", 8, 8, 96, "selective", 4809.4),
    Run("70B", 32, 8, 512, "full", 652.4),
]


def print_runs(meshc: Path) -> None:
    print(f"{'':24}{'published':>10}{'estimated':>10}{'error':>8}  exposed on h100")
    for run in RUNS:
        check = ["check", *model(run.name, LENGTH, run.batch), "--zero=3"]
        check += [*layout(batch=run.shards, tensor=run.tensor), "--recompute", run.recompute]
        published = run.batch * LENGTH / (run.shards * run.tensor * run.tokens_per_gpu_second)
        seconds = ask(meshc, *check, "--hardware", SLOWER_H100)["estimate"]["step_seconds"]
        title = f"{run.name}, FSDP {run.shards}, TP {run.tensor}"
        print(
            f"{title:24}{published:8.2f} s{seconds:8.2f} s{seconds / published - 1:+8.1%}", end=""
        )
        print(f"{exposed_share(meshc, *check):8.1%}")


def expert_layouts(rows: int, length: int) -> Iterator[list[str]]:
    """Tensor with sequence, pipelines, context and data, with each way to save memory."""
    contexts = (1,) if length == LENGTH else (1, 2, 4, 8, 16, 64)
    for tensor, stages, context in itertools.product((1, 2, 4, 8), (1, 4, 8), contexts):
        batch = DEVICES // (tensor * stages * context)
        if not 0 < batch <= rows:
            continue
        mesh = layout(batch=batch, tensor=tensor, stages=stages, context=context)
        mesh += ["--microbatches", str(rows // batch), "--interleave", str(min(stages, 2))]
        for zero, recompute in itertools.product("13", ("none", "selective", "full")):
            if zero == "1" or stages == 1:
                yield [*mesh, "--zero", zero, "--recompute", recompute]


def fastest(meshc: Path, own: list[str], layouts: list[list[str]]) -> tuple[float, list[str]]:
    """Of those that fit. One manifest holds them all, so that the model is compiled once."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as manifest:
        for number, flags in enumerate(layouts):
            print(f'[[check]]\nname = "{number}"\nmodel = "llama"', file=manifest)
            for flag, value in zip(flags[::2], flags[1::2], strict=True):
                print(flag.removeprefix("--"), "=", json.dumps(value), file=manifest, flush=True)
        command = [str(meshc), "check", manifest.name, *own[1:], "--format=json"]
        command += ["--hardware=h100", "--memory-limit=85000000000"]
        reports = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return min(
        (report["estimate"]["step_seconds"], flags)
        for report, flags in zip(reports["checks"], layouts, strict=True)
        if report["ok"]
    )


def print_plans(meshc: Path) -> None:
    for name, length in itertools.product(SIZES, (LENGTH, 16 * LENGTH)):
        own = model(name, length, STEP_TOKENS // length)
        start = time.perf_counter()
        plan = ask(meshc, "plan", *own, f"--devices={DEVICES}", "--hardware=h100")["plans"][0]
        took = time.perf_counter() - start
        seconds, flags = fastest(meshc, own, list(expert_layouts(STEP_TOKENS // length, length)))
        print(f"{name} at {length}: {plan['step_seconds'] / seconds:.3f} of the expert's time")
        print(f"  planned in {took:.1f} s:", *plan["args"])
        print("  the expert's best:", *flags, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshc", type=Path, default=ROOT / "build/bin/meshc")
    parser.add_argument("--only", choices=["runs", "plans"])
    args = parser.parse_args()
    if args.only != "plans":
        print_runs(args.meshc)
    if args.only != "runs":
        print_plans(args.meshc)


if __name__ == "__main__":
    main()
