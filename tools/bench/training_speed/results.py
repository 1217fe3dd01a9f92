"""What is measured, as `--json` stores it, and the figures that follow from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from training_speed.processes import Failure

MESHC = "meshc"


@dataclass
class Timing:
    """One contender's measurements on one workload."""

    version: str = ""
    failure: str | None = None
    turns: list[list[float]] = field(default_factory=list)  # Seconds, by round and step.
    peak_bytes: int = 0
    build_seconds: float = 0
    # Seconds from each start of its process.
    first_step_starts: list[float] = field(default_factory=list)
    first_step_ends: list[float] = field(default_factory=list)
    first_loss: float = 0

    def seconds(self) -> float:
        return median(step for turn in self.turns for step in turn)


@dataclass
class Race:
    """Contenders that took turns on one workload."""

    title: str
    settings: str
    flops: int
    timings: dict[str, Timing]
    products: dict[str, Timing] = field(default_factory=dict)

    def finishers(self) -> dict[str, Timing]:
        return {name: timing for name, timing in self.timings.items() if not timing.failure}

    def peers(self) -> dict[str, Timing]:
        return {name: timing for name, timing in self.finishers().items() if name != MESHC}

    def ratio(self, name: str, other: str) -> float | None:
        """How many times as fast as the other a contender is."""
        if not {name, other} <= self.finishers().keys():
            return None
        return self.timings[other].seconds() / self.timings[name].seconds()

    def speedup(self) -> float | None:
        """meshc's, over the fastest peer."""
        return min(filter(None, (self.ratio(MESHC, peer) for peer in self.peers())), default=None)

    def memory_ratio(self) -> float | None:
        """meshc's peak, over the leanest peer's."""
        if MESHC not in self.finishers() or not self.peers():
            return None
        return self.timings[MESHC].peak_bytes / min(t.peak_bytes for t in self.peers().values())

    def rate(self, timing: Timing) -> float:
        """In GFLOP/s."""
        return self.flops / timing.seconds() / 1e9

    def product_rate(self, size: int) -> float | None:
        """In GFLOP/s. Each round's fastest product counts, so that drift moves it as all else."""
        libraries = [timing.turns for timing in self.products.values() if not timing.failure]
        fastest = [min(map(min, turns)) for turns in zip(*libraries, strict=True)]
        return 2 * size**3 / median(fastest) / 1e9 if fastest else None


@dataclass
class Results:
    processor: str
    cores: int
    rounds: int
    product_size: int
    precision: str = "f32"
    sections: dict[str, list[Race]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        for races in values["sections"].values():
            for race in races:
                for group in ("timings", "products"):
                    race[group] = {name: Timing(**timing) for name, timing in race[group].items()}
            races[:] = [Race(**race) for race in races]
        return cls(**values)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.from_json(path.read_text())
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Failure(f"{path} is not what --json writes: {error!r}") from error


def failures(results: Results) -> list[str]:
    return [
        f"{name} failed on {race.title}: {timing.failure}"
        for races in results.sections.values()
        for race in races
        for name, timing in (race.timings | race.products).items()
        if timing.failure
    ]
