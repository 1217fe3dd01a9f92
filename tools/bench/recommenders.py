#!/usr/bin/env python3
"""Measures `next-item` with a sampled softmax: its recall beside the full softmax's, or how the
time of a step grows with the catalogue.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from harness import measure, parser_with_meshc, positive

MODEL = "layers=2,d_model=64,heads=2,length=32,batch=128"
SAMPLED = "negatives=1024"
RECIPES = {
    "full softmax, adamw": [],
    "sampled, lazy_adamw": ["--set", SAMPLED, "--optimizer", "lazy_adamw"],
    "sampled, rowwise_adagrad": [
        *("--set", SAMPLED, "--optimizer", "rowwise_adagrad"),
        *("--lr-scale", "items.weight=10", "--lr-scale", "positions.weight=10"),
    ],
    "sampled and masked, lazy_adamw": [
        *("--set", f"{SAMPLED},objective=masked", "--optimizer", "lazy_adamw")
    ],
}
CATALOGUES = 50_000, 5_000_000
WARM_UP_STEPS = 10


def build(meshc: Path, executable: Path, items: int, flags: list[str]) -> Path:
    sizes = f"{MODEL},vocab={items}"
    measure([str(meshc), "build", "next-item", "--set", sizes, *flags, "-o", str(executable)])
    return executable


def train(executable: Path, threads: int, flags: list[str]) -> list[dict[str, Any]]:
    metrics = executable.with_suffix(".jsonl")
    metrics.unlink(missing_ok=True)
    measure([str(executable), *flags, "--threads", str(threads), "--metrics", str(metrics)])
    return [json.loads(line) for line in metrics.read_text().splitlines()]


def compare_recall(args: argparse.Namespace, folder: Path) -> None:
    flags = ["--data", args.train, "--eval-data", args.test, "--column", f"item_id={args.column}"]
    flags += ["--steps", str(args.steps), "--lr", "3e-3", "--seed", str(args.seed)]
    for name, recipe in RECIPES.items():
        executable = build(args.meshc, folder / "train", args.items, recipe)
        scores = train(executable, args.threads, flags)[-1]["eval"]
        figures = f"recall@20 {scores['recall@20']:.4f}  ndcg@20 {scores['ndcg@20']:.4f}"
        print(f"{name:<32}{figures}", flush=True)


def compare_times(args: argparse.Namespace, folder: Path) -> None:
    """Synthetic ids are uniform, so hardly a row repeats or stays in a cache."""
    recipe = ["--set", SAMPLED, "--optimizer", args.optimizer, "--eval-batch", "1"]
    built = {n: build(args.meshc, folder / f"train-{n}", n, recipe) for n in CATALOGUES}
    flags = ["--data", "synthetic", "--steps", str(WARM_UP_STEPS + args.steps)]
    seconds: dict[int, list[float]] = {items: [] for items in CATALOGUES}
    for _ in range(args.rounds):
        for items, executable in built.items():
            steps = train(executable, args.threads, flags)[WARM_UP_STEPS:]
            seconds[items] += [step["step_seconds"] for step in steps]
    few, many = (statistics.median(seconds[items]) for items in CATALOGUES)
    for items, median in zip(CATALOGUES, (few, many), strict=True):
        print(f"{items:>9,} items: a median step takes {median * 1e3:.1f} ms")
    print(f"ratio {many / few:.2f}")


def main() -> None:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    commands = parser.add_subparsers(required=True)
    recall = commands.add_parser("recall", help="train each recipe, and evaluate it")
    recall.add_argument("train", help="sessions, whose ids are in order of falling frequency")
    recall.add_argument("test")
    recall.add_argument("--items", type=positive, required=True, help="the largest id plus one")
    recall.add_argument("--column", default="item_id", help="default: item_id")
    recall.add_argument("--steps", type=positive, default=1456, help="default: 1456")
    recall.add_argument("--seed", type=int, default=0, help="default: 0")
    recall.set_defaults(compare=compare_recall)
    times = commands.add_parser("time", help="time steps over 50,000 and 5 million items")
    times.add_argument("--optimizer", default="lazy_adamw", help="default: lazy_adamw")
    times.add_argument("--steps", type=positive, default=60, help="in each round (default: 60)")
    times.add_argument("--rounds", type=positive, default=3, help="default: 3")
    times.set_defaults(compare=compare_times)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.compare(args, Path(folder))


if __name__ == "__main__":
    main()
