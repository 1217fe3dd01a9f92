"""Tries a range of random models against their twins. It prints a line for each that fails."""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.paths import MESHC

from end_to_end.random_graphs.coverage import covering_seeds
from end_to_end.random_graphs.model import RandomModel, shared_source
from end_to_end.random_graphs.trial import FaultError, Trial
from end_to_end.random_graphs.twin.tensor import Arithmetic


@dataclass
class Verdict:
    seed: int
    features: set[str]
    redraws: int
    has_failed: bool = False
    error: float = 0


def try_seeds(options, seeds: range) -> list[Verdict]:
    models = [x for x in map(RandomModel, seeds) if set(options.having) <= x.features()]
    if options.pytorch:
        from end_to_end.random_graphs.twin import pytorch

        for model in models:
            model.job.results = pytorch.standing_in()(model.job.results)
            model.expected = model.job.results(Arithmetic())
    verdicts = [Verdict(model.seed, model.features(), model.redraws) for model in models]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MESHC_CACHE_DIR"] = str(Path(scratch) / "cache")
        source = Path(scratch) / "models.cc"
        source.write_text(shared_source(models))
        for model, verdict in zip(models, verdicts, strict=True):
            folder = Path(scratch) / str(model.seed)
            trial = Trial(model, folder, options.meshc.absolute(), options.training_only)
            try:
                verdict.error = trial.run(trial.build(source if len(models) > 1 else None))
            except FaultError as fault:
                verdict.has_failed = True
                print(f"seed {model.seed}: {fault}", flush=True)
                shutil.copytree(folder, options.keep / folder.name, dirs_exist_ok=True)
            shutil.rmtree(folder)
    return verdicts


def print_summary(verdicts: list[Verdict], options):
    drawn = Counter(feature for verdict in verdicts for feature in verdict.features)
    print("models with:", "; ".join(f"{name} {count}" for name, count in sorted(drawn.items())))
    print(f"{sum(verdict.redraws for verdict in verdicts)} draws were ill-conditioned, and redrawn")
    worst = max(verdicts, key=lambda verdict: verdict.error)
    print(f"the largest error that passed is {worst.error:.2f} tolerances, at seed {worst.seed}")
    failures = sum(verdict.has_failed for verdict in verdicts)
    where = f", and are in {options.keep}" if failures else ""
    seconds = sum(os.times()[:4]) / len(verdicts)
    print(
        f"{failures} of {len(verdicts)} models failed{where}; each took {seconds:.2f} CPU-seconds"
    )


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    if seeds := range(int(first), int(end) if end else int(first) + 1):
        return seeds
    raise ValueError


def main() -> int:
    parser = argparse.ArgumentParser("python -m end_to_end.random_graphs", description=__doc__)
    parser.add_argument("seeds", type=seed_range, help="FIRST:END, without END, or one seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="models at a time")
    parser.add_argument("--meshc", type=Path, default=MESHC, help="the compiler to try")
    parser.add_argument(
        "--keep", type=Path, default=Path("build/random-failures"), help="where failures are kept"
    )
    parser.add_argument(
        "--share", type=int, default=25, help="models in one C++ file, which meshc compiles once"
    )
    parser.add_argument(
        "--training-only",
        action="store_true",
        help="compare neither the evaluation nor which parameters are trained",
    )
    parser.add_argument(
        "--having",
        action="append",
        default=[],
        metavar="FEATURE",
        help="try only the models that have it, by its name in the summary",
    )
    parser.add_argument(
        "--pytorch",
        action="store_true",
        help="take convolutions, pools and batch norm from PyTorch, which must be installed",
    )
    parser.add_argument(
        "--cover", action="store_true", help="only print a few seeds that have every feature"
    )
    options = parser.parse_args()
    seeds = options.seeds
    if options.cover:
        chosen, missing = covering_seeds(seeds)
        print(chosen, *(f"no model has: {name}" for name in sorted(missing)), sep="\n")
        return int(bool(missing))
    groups = [seeds[i : i + options.share] for i in range(0, len(seeds), options.share)]
    with ProcessPoolExecutor(options.jobs) as pool:
        verdicts = [v for group in pool.map(partial(try_seeds, options), groups) for v in group]
    if not verdicts:
        parser.error("none of these seeds has all that --having names")
    print_summary(verdicts, options)
    return int(any(verdict.has_failed for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
