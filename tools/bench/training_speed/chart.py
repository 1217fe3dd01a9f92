"""Draws the results on standard input as bars, in the file that its argument names."""

import sys

from matplotlib import rcParams
from matplotlib.figure import Figure

from training_speed.results import MESHC, Results

COLOURS = {
    MESHC: "#d55e00",
    "PyTorch eager": "#9ecae1",
    "torch.compile": "#4292c6",
    "PyTorch DDP": "#08519c",
    "JAX data": "#bdbdbd",
    "JAX tensor": "#636363",
}
GROUP_WIDTH = 0.84


def draw(results: Results) -> Figure:
    races = results.sections["steps"]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    width = GROUP_WIDTH / len(races[0].timings)
    for place, name in enumerate(races[0].timings):
        rates = [race.rate(race.timings[name]) if name in race.finishers() else 0 for race in races]
        lefts = [group + place * width for group in range(len(races))]
        bars = axes.bar(lefts, rates, width, align="edge", color=COLOURS[name], label=name)
        axes.bar_label(bars, [f"{rate:.0f}" if rate else "failed" for rate in rates], fontsize=7)
    for group, race in enumerate(races):
        if limit := race.product_rate(results.product_size):
            label = None if group else "Large product"
            axes.hlines(limit, group, group + GROUP_WIDTH, "black", "dashed", label=label, lw=1)
    middles = [group + GROUP_WIDTH / 2 for group in range(len(races))]
    axes.set_xticks(middles, [race.title for race in races])
    axes.set_ylabel(f"Training GFLOP/s in {results.precision}, {results.cores} cores")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(COLOURS) + 1, frameon=False, fontsize=8)
    return figure


def main() -> None:
    results = Results.from_json(sys.stdin.read())
    if "steps" not in results.sections:
        sys.exit("error: the chart shows the section 'steps', which was not measured")
    # Text stays text, and the same results give the same file.
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "meshc"})
    draw(results).savefig(sys.argv[1], metadata={"Date": None})


if __name__ == "__main__":
    main()
