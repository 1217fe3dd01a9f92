"""Random models agree with numpy on one device, and with one device on any mesh.

MESHC_SEEDS=100:200 runs that range of seeds instead of the usual ones, and MESHC_EMULATED_SEEDS
does so for the CUDA emulator, where a large model can take ten minutes.
"""

import re
import shlex

import numpy as np
import pytest
from support.cases import seeds
from support.commands import build, check, write_model
from support.compare import (
    TENSOR_FLOOR,
    TENSOR_TOLERANCE,
    assert_report_describes_run,
    assert_same_training,
    assert_scalars_close,
    assert_tensors_close,
)
from support.cuda import build_emulated, needs_nvcc
from support.paths import ROOT
from support.training import Training, train, write_tensors, write_weights

from end_to_end.random_graphs.model import RandomModel

DEFAULT_SEEDS = range(12)
EMULATED_SEEDS = [4, 8]
RATE = 0.05
# Small enough to cross no corner, and large enough that float64 resolves the difference.
DIFFERENCE_STEP = 1e-6


class Case:
    """A random model's files. What it prints appears with a failure."""

    def __init__(self, seed: int, folder):
        self.model = RandomModel(seed)
        self.folder = folder
        self.source = write_model(folder / "random_model.cc", self.model.source())
        self.dropout = ["--set", "dropout=0.25"] if self.model.graph.has_dropout else []
        self.sharding = [*self.model.flags, *self.dropout]
        self.run_flags = [
            *("--init", write_weights(folder / "initial", self.model.graph.weights)),
            *("--data", write_tensors(folder / "data.safetensors", self.model.graph.data)),
            *("--no-shuffle", "--steps", 3, "--lr", RATE, "--clip-norm", 1),
        ]
        print(f"seed {seed}: meshc build {self.source} --optimizer sgd {shlex.join(self.sharding)}")
        print("run with", shlex.join(map(str, self.run_flags)))

    def train(self, name, flags=(), builder=build) -> Training:
        executable = builder(self.source, self.folder / name, "--optimizer", "sgd", *flags)
        return train(executable, *self.run_flags)


def assert_gradients_match_differences(model: RandomModel, gradients):
    weights = {name: array.astype(float) for name, array in model.graph.weights.items()}
    base = model.evaluate(weights)
    assert gradients.keys() == weights.keys()
    assert_tensors_close(
        {name: gradients[name] for name in model.probes},
        {name: base[value] for name, value in model.probes.items()},
    )

    rng = np.random.default_rng(0)
    faults = []
    for name in sorted(weights.keys() - model.probes.keys()):
        direction = rng.standard_normal(weights[name].shape)
        direction /= np.linalg.norm(direction)
        above, below = (
            model.evaluate(weights | {name: weights[name] + step * direction}, base.held)
            for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
        )
        # Term by term, so that the rounding of the whole loss stays out of the difference.
        slope = sum(above[term] - below[term] for term in model.terms) / (2 * DIFFERENCE_STEP)
        claimed = np.sum(gradients[name] * direction)
        allowed = max(TENSOR_TOLERANCE * np.abs(gradients[name]).max(), TENSOR_FLOOR)
        if not abs(claimed - slope) <= allowed:
            faults.append(f"{name} has the slope {slope:.7g}, not {claimed:.7g}")
    assert not faults, "\n".join(faults)


def assert_matches_numpy(model: RandomModel, training: Training):
    assert_gradients_match_differences(model, training.gradients)
    norm = np.sqrt(sum(np.sum(np.square(g, dtype=float)) for g in training.gradients.values()))
    assert_scalars_close(training.norms[0], norm, "gradient norm")
    initial = model.graph.weights
    rate = RATE / max(norm, 1)
    updated = {name: array - rate * training.gradients[name] for name, array in initial.items()}
    expected = [model.loss(model.evaluate(weights)) for weights in (initial, updated)]
    assert_scalars_close(training.losses[:2], expected)


@pytest.mark.parametrize("seed", seeds("MESHC_SEEDS", DEFAULT_SEEDS))
def test_random_model(seed, tmp_path):
    case = Case(seed, tmp_path)
    single = case.train("single")
    assert_matches_numpy(case.model, single)

    if case.dropout:
        single = case.train("single-dropout", case.dropout)
    sharded = case.train("sharded", case.sharding)
    assert_same_training(sharded, single)
    assert_tensors_close(sharded.weights, single.weights)
    assert_report_describes_run(check(case.source, "--optimizer", "sgd", *case.sharding), sharded)

    print("and then", shlex.join(case.model.strategies))
    combined = case.train("combined", [*case.sharding, *case.model.strategies])
    assert_same_training(combined, single)
    assert_tensors_close(combined.weights, single.weights)


@needs_nvcc
@pytest.mark.parametrize("seed", seeds("MESHC_EMULATED_SEEDS", EMULATED_SEEDS))
def test_emulated_gpus_agree_with_one_cpu(seed, tmp_path):
    case = Case(seed, tmp_path)
    single = case.train("single", case.dropout)
    emulated = case.train("emulated", case.sharding, build_emulated)
    assert_same_training(emulated, single)
    assert_tensors_close(emulated.weights, single.weights)


def test_default_seeds_cover_the_language():
    header = (ROOT / "ir/include/meshc/tensor.h").read_text()
    ops = set(re.findall(r"^(?:inline )?Tensor&? ([^\s(]+)\(", header, re.MULTILINE))
    assert {"einsum", "operator+=", "attention"} <= ops
    attention = [
        *("causal", "mask", "bias", "dropout", "scale", "a hidden row", "grouped keys"),
        *("another value depth", "split queries", "split keys", "split depth", "padded keys"),
    ]
    stack = ["a value swapped", "a value unchanged", "a value repeated", "a captured tensor"]
    wanted = {
        *ops,
        *(f"attention with {option}" for option in attention),
        *(f"stack with {trait}" for trait in stack),
        *(f"mesh of rank {rank}" for rank in (1, 2, 3)),
        *("negation", "layer_index", "parameter in a stack", "mesh dimension of size 1"),
        *("dimension on two axes", "long dimension", "padding", "pipeline"),
    }
    covered = set().union(*(RandomModel(seed).features() for seed in DEFAULT_SEEDS))
    assert sorted(wanted - covered) == []
