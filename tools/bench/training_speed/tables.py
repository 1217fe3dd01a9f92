"""Writes the results as Markdown."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean, median

from training_speed.results import MESHC, Race, Results, Timing, failures

Row = list[str]


def table(caption: str, header: Row, rows: list[Row]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([caption, "", lines[0], "|---" * len(header) + "|", *lines[1:]])


def shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def by_contender(races: list[Race], cell: Callable[[Race, Timing], str]) -> list[Row]:
    def row(name: str) -> Iterator[str]:
        for race in races:
            yield "failed" if race.timings[name].failure else cell(race, race.timings[name])

    return [[name, *row(name)] for name in races[0].timings]


def step_tables(races: list[Race], product_size: int, precision: str) -> Iterator[str]:
    header = [precision, *(race.title for race in races)]

    rows = by_contender(races, lambda _, timing: duration(timing.seconds()))
    speedups = [race.speedup() for race in races]
    rows.append(["meshc's speed over the best peer's", *(shown(s, ".2f") for s in speedups)])
    yield table("Median step:", header, rows)
    # A mean over fewer workloads would pass for one over all.
    if all(speedups):
        mean = geometric_mean(filter(None, speedups))
        yield f"In geometric mean, meshc is {mean:.2f} times as fast as the best peer."

    def rate_and_share(race: Race, timing: Timing) -> str:
        rate, limit = race.rate(timing), race.product_rate(product_size)
        return f"{rate:.0f} ({shown(limit and rate / limit, '.0%')})"

    rows = by_contender(races, rate_and_share)
    rows.append(["Large product", *(shown(r.product_rate(product_size), ".0f") for r in races)])
    yield table("GFLOP/s, and their share of the large product's:", header, rows)

    rows = by_contender(races, lambda _, timing: f"{timing.peak_bytes / 2**20:,.0f}")
    rows.append(["meshc over the leanest peer", *(shown(r.memory_ratio(), ".2f") for r in races)])
    yield table("Peak memory in MiB:", header, rows)

    def first_step(_: Race, timing: Timing) -> str:
        return f"{median(timing.first_step_starts):.2f} / {median(timing.first_step_ends):.2f}"

    rows = by_contender(races, first_step)
    builds = (race.timings[MESHC].build_seconds or None for race in races)
    rows.append(["`meshc build`, beforehand", *(shown(seconds, ".2f") for seconds in builds)])
    yield table("Seconds from the process's start to the start / end of step 1:", header, rows)


def scaling_table(races: list[Race], precision: str) -> str:
    one, *pairs = races[0].timings
    rows = by_contender(races, lambda _, timing: duration(timing.seconds()))
    for name in pairs:
        ratios = (race.ratio(name, one) for race in races)
        rows.append([f"{name}, of twice one's speed", *(shown(r and r / 2, ".0%") for r in ratios)])
    header = [precision, *(race.title for race in races)]
    return table("Median step on devices of one thread:", header, rows)


def build_table(races: list[Race], precision: str) -> str:
    rows = by_contender(races, lambda _, timing: duration(timing.seconds()))
    rows.append(["Ratio", *(shown(race.ratio(*race.timings), ".2f") for race in races)])
    return table("Median `meshc build`:", [precision, *(race.title for race in races)], rows)


def report(results: Results) -> str:
    steps = results.sections.get("steps", [])
    timings = [timing for race in steps for timing in (race.timings | race.products).values()]
    versions = sorted({timing.version for timing in timings if timing.version})
    facts = [results.processor, f"cores: {results.cores}", f"rounds: {results.rounds}", *versions]
    parts = ["; ".join(facts) + "."]
    if steps:
        parts += step_tables(steps, results.product_size, results.precision)
    if "scaling" in results.sections:
        parts.append(scaling_table(results.sections["scaling"], results.precision))
    if "build" in results.sections:
        parts.append(build_table(results.sections["build"], results.precision))
    return "\n\n".join(parts + failures(results))
