#!/usr/bin/env python3
"""Calibrates for this machine, and compares estimates and plans with measured steps."""

import itertools
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import parser_with_meshc

SIZES = {
    "gpt2": "layers=2,d_model=256,heads=4,vocab=8192,batch=8,length=128",
    "bert": "layers=2,d_model=384,heads=6,vocab=8192,batch=8,length=128",
    "t5": "layers=2,d_model=256,heads=4,d_ff=1024,vocab=8192,batch=8,length=128,target_length=32",
    "next-item": "layers=2,d_model=64,heads=2,length=32,vocab=3788,batch=128",
}
DIMENSIONS = (
    *("batch", "length", "residual_length", "memory_length", "target_length", "layers"),
    *("vocab", "d_model", "heads", "d_kv", "d_ff"),
)
FINALISTS, ROUNDS = 3, 7


class Bench:
    def __init__(self, meshc: Path, folder: Path, model: str, sizes: str) -> None:
        self.meshc, self.folder, self.model = meshc, folder, [model, "--set", sizes]
        self.hardware = ["--hardware", str(folder / "machine.toml")]
        self.built = 0

    def ask(self, command: str, *flags: str) -> Any:
        words = [str(self.meshc), command, *self.model, *flags, "--format", "json"]
        return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout)

    def calibrate(self) -> None:
        subprocess.run([self.meshc, "calibrate", "-o", self.hardware[1]], check=True)

    def build(self, *flags: str) -> Path:
        self.built += 1
        executable = self.folder / f"train-{self.built}"
        self.ask("build", *flags, "-o", str(executable))
        return executable

    def time(self, executable: Path, steps: int = 5) -> float:
        metrics = self.folder / "metrics.jsonl"
        metrics.unlink(missing_ok=True)
        flags = "--data", "synthetic", "--steps", str(steps), "--metrics", str(metrics)
        subprocess.run([executable, *flags], capture_output=True, check=True)
        records = map(json.loads, metrics.read_text().splitlines()[1:])
        return float(statistics.median(record["step_seconds"] for record in records))

    def legal_layouts(self) -> list[tuple[str, ...]]:
        """Each set of dimensions that two devices can split. Its subsets are legal too."""
        legal: list[tuple[str, ...]] = [()]
        for count in range(1, len(DIMENSIONS) + 1):
            for names in itertools.combinations(DIMENSIONS, count):
                if all(part in legal for part in itertools.combinations(names, count - 1)):
                    legal += [names] * self.ask("check", *split(names), "--strict")["ok"]
        return legal[1:]


def split(names: tuple[str, ...]) -> list[str]:
    microbatches = ["--microbatches", "8"] if "layers" in names else []
    return ["--mesh", "x:2", "--layout", ",".join(f"{name}:x" for name in names), *microbatches]


def compare_estimate(bench: Bench) -> None:
    executable = bench.build()
    # The machine's speed drifts, so the steps are timed on both sides of the calibration.
    before = bench.time(executable)
    bench.calibrate()
    measured = (before + bench.time(executable)) / 2
    estimated = bench.ask("check", *bench.hardware)["estimate"]["step_seconds"]
    error = estimated / measured - 1
    print(f"{bench.model[0]}: estimated {estimated:.3f} s, measured {measured:.3f} s, {error:+.1%}")


def compare_plan(bench: Bench, *, every_subset: bool) -> None:
    planned = bench.ask("plan", "--devices", "2", *bench.hardware)["plans"][0]["args"]
    legal = bench.legal_layouts()
    if not every_subset:
        legal = [names for names in legal if not any(set(names) < set(other) for other in legal)]
    built = {bench.build(*split(names)): ",".join(names) for names in legal}
    # The least of many noisy times is too low, so the fastest few are timed afresh, in turns.
    finalists = sorted(built, key=lambda executable: bench.time(executable, 3))[:FINALISTS]
    plan = bench.build(*planned)
    rounds = [{each: bench.time(each) for each in (plan, *finalists)} for _ in range(ROUNDS)]
    ratios = {each: statistics.median(r[plan] / r[each] for r in rounds) for each in finalists}
    best = max(ratios, key=ratios.__getitem__)
    print(f"  {' '.join(planned)}")
    print(f"  takes {ratios[best]:.3f} of the time of {built[best]}, best of {len(built)} layouts")


def main() -> None:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--set", help="sizes in the place of the small ones")
    parser.add_argument(
        "--layouts",
        choices=["all", "maximal", "none"],
        default="all",
        help="maximal leaves out each layout that another extends",
    )
    args = parser.parse_args()
    for model in args.models:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(args.meshc, Path(folder), model, args.set or SIZES[model])
            compare_estimate(bench)
            if args.layouts != "none":
                compare_plan(bench, every_subset=args.layouts == "all")


if __name__ == "__main__":
    main()
