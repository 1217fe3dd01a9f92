"""What a job must give, by the twin, and how far two sets of results are apart."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from support.compare import LOSS_TOLERANCE, TENSOR_FLOOR, TENSOR_TOLERANCE

from end_to_end.random_graphs.dims import require
from end_to_end.random_graphs.graph import STEPS, Graph
from end_to_end.random_graphs.statements import Run, Statement, Value
from end_to_end.random_graphs.twin import optimizers
from end_to_end.random_graphs.twin.tensor import (
    Arithmetic,
    RoundingArithmetic,
    behind,
    computing,
    cotangents,
)

METRIC_FLOOR = 1e-7
# A model is drawn again unless the twin's own rounding stays within this share of the tolerances.
ROUNDING_SHARE = 1 / 15
ROUNDING_TRIALS = 2
SMALLEST_ROOT = np.sqrt(np.finfo(np.float32).tiny)


@dataclass
class Results:
    steps: dict[str, float] = field(default_factory=dict)  # each one's loss and gradient norm
    gradients: dict[str, np.ndarray] = field(default_factory=dict)  # of the first step
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # after the last
    metrics: dict[str, float] = field(default_factory=dict)  # NaN for null
    predictions: dict[str, np.ndarray] = field(default_factory=dict)


def deviations(actual: Results, expected: Results) -> dict[str, float]:
    """The error of each result in tolerances, which is infinite if only one side has it."""
    found = {}
    for kind, tolerance, floor in [
        ("steps", LOSS_TOLERANCE, METRIC_FLOOR),
        ("gradients", TENSOR_TOLERANCE, TENSOR_FLOOR),
        ("weights", TENSOR_TOLERANCE, TENSOR_FLOOR),
        ("metrics", LOSS_TOLERANCE, METRIC_FLOOR),
        ("predictions", TENSOR_TOLERANCE, TENSOR_FLOOR),
    ]:
        ours, theirs = getattr(actual, kind), getattr(expected, kind)
        for name in {**theirs, **ours}:
            x, y = ours.get(name), theirs.get(name)
            if x is None or y is None or np.shape(x) != np.shape(y):
                error = np.inf
            elif kind == "metrics" and np.isnan(x) and np.isnan(y):
                error = 0
            else:
                error = np.abs(x - y).max() / max(tolerance * np.abs(y).max(), floor)
            found[f"{kind}[{name}]"] = np.inf if np.isnan(error) else float(error)
    return found


@dataclass
class Job:
    """Trains for two steps on two batches, and then evaluates and predicts further rows."""

    graph: Graph
    training: list[Statement]
    loss: Value
    optimizer: str

    def training_run(self, weights, step: int, **options) -> Run:
        size = self.graph.mesh.batch.size
        rows = slice((step - 1) * size, step * size)
        return Run(weights, rows, step, **options).execute(self.training)

    def results(self, arithmetic: Arithmetic, trained=None) -> Results:
        """By default, it trains the parameters that a gradient reaches."""
        results = Results(weights={n: w.astype(float) for n, w in self.graph.weights.items()})
        states = defaultdict(dict)
        for step in range(1, STEPS + 1):
            with computing(self.graph.mesh.batch.size, arithmetic):
                run = self.training_run(results.weights, step)
                found = cotangents(run.tensors[self.loss])
            reached = {name: found[x] for name, x in run.parameters.items() if x in found}
            # A parameter that is left out though it has a gradient then shows as a difference.
            needed = {name for name, gradient in reached.items() if np.any(gradient)}
            names = reached if trained is None else sorted({*trained, *needed})
            gradients = {
                name: np.reshape(reached[name], results.weights[name].shape)
                if name in reached
                else np.zeros_like(results.weights[name])
                for name in names
            }
            norm = np.sqrt(sum(np.sum(np.square(gradient)) for gradient in gradients.values()))
            require(0 < norm < np.inf)
            results.steps[f"loss {step}"] = float(run.tensors[self.loss].array)
            results.steps[f"grad_norm {step}"] = norm
            results.gradients = gradients | results.gradients
            scale = min(1, optimizers.CLIP_NORM / (norm + 1e-6))
            for name, gradient in gradients.items():
                value, optimizer = results.weights[name], optimizers.OPTIMIZERS[self.optimizer]
                direction = optimizer(value, gradient * scale, states[name], step)
                results.weights[name] = arithmetic.rounded(value - optimizers.RATE * direction)
            results.weights |= run.assigned
        self.evaluate(results, arithmetic)
        return results

    def evaluate(self, results: Results, arithmetic: Arithmetic):
        """All rows as one batch."""
        g = self.graph
        with computing(g.mesh.eval_rows, arithmetic):
            run = Run(results.weights, slice(STEPS * g.mesh.batch.size, None), step=None)
            run.execute(g.inputs + g.statements)
        loss = float(run.tensors[self.loss].array)
        results.metrics = {"examples": g.mesh.eval_rows, "loss": loss} | run.metrics
        results.predictions = run.predictions

    def vetted_results(self) -> Results:
        exact = self.results(Arithmetic())
        if self.optimizer == "lamb":
            # It divides by a norm, whose squares f32 would flush to zero.
            require(not any(0 < np.abs(x).max() < SMALLEST_ROOT for x in exact.gradients.values()))
        for seed in range(ROUNDING_TRIALS):
            rounded = self.results(RoundingArithmetic(seed))
            require(max(deviations(rounded, exact).values()) < ROUNDING_SHARE)
        return exact

    def trainable(self) -> set[str]:
        """Those that a gradient would reach if the stacks were deep enough."""
        with computing(self.graph.mesh.batch.size, Arithmetic(), avoids_kinks=False):
            run = self.training_run(self.graph.weights, 1, at_any_depth=True)
        reached = set(behind(run.tensors[self.loss]))
        return {name for name, x in run.parameters.items() if x in reached}
