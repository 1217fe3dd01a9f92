#!/usr/bin/env python3
"""Times the training steps of an imported model and of its built-in twin, in turns."""

import json
import statistics
import tempfile
from pathlib import Path

from harness import measure, parser_with_meshc, positive


def step_seconds(executable: Path, steps: int) -> list[float]:
    """The first step touches fresh memory, and is left out."""
    metrics = executable.with_suffix(".jsonl")
    flags = "--data", "synthetic", "--steps", str(1 + steps), "--metrics", str(metrics)
    measure([str(executable), *flags])
    return [json.loads(line)["step_seconds"] for line in metrics.read_text().splitlines()[1:]]


def main() -> None:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("imported", help="a .pt2 file, or the model.cc of its import")
    parser.add_argument("twin", help="a built-in model or a Hugging Face folder of the same sizes")
    parser.add_argument("--set", default="batch=4,length=128", help="default: batch=4,length=128")
    parser.add_argument("--steps", type=positive, default=3, help="in each round (default: 3)")
    parser.add_argument("--rounds", type=positive, default=4, help="default: 4")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds: dict[Path, list[float]] = {Path(scratch, name): [] for name in ("own", "twin")}
        for model, executable in zip((args.imported, args.twin), seconds, strict=True):
            measure([str(args.meshc), "build", model, "--set", args.set, "-o", str(executable)])
        for _ in range(args.rounds):
            for executable, steps in seconds.items():
                steps += step_seconds(executable, args.steps)
    own, twin = map(statistics.median, seconds.values())
    print(f"a median step takes {own:.3f} s imported, and {twin:.3f} s built in: {own / twin:.2f}")


if __name__ == "__main__":
    main()
