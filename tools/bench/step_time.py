#!/usr/bin/env python3
"""Times a training step of GPT-2 124M under meshc and under PyTorch eager, on all cores.

Both train in f32 without dropout, using AdamW and gradient clipping. They take turns, so that a
drift in the machine's speed falls on both.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent.parent
SIZES = {"layers": 12, "d_model": 768, "heads": 12, "vocab": 50304, "length": 128, "batch": 4}
# The first steps touch fresh pages, make the optimizer's state and generate product kernels.
WARM_UP_STEPS = 2

Command = list[str | Path]


def run(command: Command) -> None:
    """Runs a program, whose output joins the progress on standard error."""
    try:
        subprocess.run(command, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = error.strerror if isinstance(error, OSError) else f"status {error.returncode}"
        sys.exit(f"error: {shlex.join(map(str, command))} failed: {reason}")


def prepare_meshc(meshc: Path | None, folder: Path) -> Command:
    if meshc is None:
        run([ROOT / "tools/setup"])
        meshc = ROOT / "build/bin/meshc"
    settings = ",".join(f"{name}={size}" for name, size in SIZES.items())
    run([meshc, "build", "gpt2", "--set", f"{settings},dropout=0", "-o", folder / "train"])
    return [folder / "train", "--data", "synthetic"]


def prepare_torch(python: Path | None) -> Command:
    if python is None:
        environment = ROOT / "build/bench-venv"
        run([ROOT / "tools/make-venv", environment, BENCH / "requirements.txt"])
        python = environment / "bin/python"
    return [python, BENCH / "torch_gpt2.py", *(f"--{name}={size}" for name, size in SIZES.items())]


def time_steps(trainer: Command, steps: int, threads: int, metrics: Path) -> list[float]:
    total = str(WARM_UP_STEPS + steps)
    run([*trainer, "--steps", total, "--threads", str(threads), "--metrics", metrics])
    records = [json.loads(line) for line in metrics.read_text().splitlines()]
    return [record["step_seconds"] for record in records if record["step"] > WARM_UP_STEPS]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns each (default: 3)")
    parser.add_argument("--steps", type=positive, default=5, help="timed steps a turn (default: 5)")
    parser.add_argument("--meshc", type=Path, help="the compiler (default: build this checkout's)")
    parser.add_argument(
        "--python", type=Path, help="an interpreter with PyTorch (default: install one in build/)"
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trainers = {
            "meshc": prepare_meshc(args.meshc, folder),
            "PyTorch eager": prepare_torch(args.python),
        }
        seconds: dict[str, list[float]] = {name: [] for name in trainers}
        for turn in range(1, args.rounds + 1):
            for name, trainer in trainers.items():
                print(f"Round {turn} of {args.rounds}: {name}", file=sys.stderr)
                metrics = folder / f"{name} {turn}.jsonl"
                seconds[name] += time_steps(trainer, args.steps, threads, metrics)

    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"GPT-2 124M, batch {SIZES['batch']}, length {SIZES['length']}, {threads} threads")
    for name, times in seconds.items():
        spread = f"{min(times):.3f} to {max(times):.3f} over {len(times)} steps"
        print(f"{name:<14} median {medians[name]:.3f} s  ({spread})")
    print(f"meshc is {medians['PyTorch eager'] / medians['meshc']:.2f} times as fast")


if __name__ == "__main__":
    main()
