"""The example LSTM, against nn.LSTM's documented formulas in NumPy."""

import numpy as np
import pytest
from support.commands import build, check, meshc
from support.compare import assert_same_training, assert_scalars_close
from support.cuda import build_emulated, needs_nvcc
from support.generation import GENERATE, generate, log_softmax
from support.paths import ROOT
from support.training import train, write_tensors

MODEL = ROOT / "models/examples/lstm.cc"
SIZES = "--set", "batch=4,length=9,vocab=20,hidden=6"
SPLIT = "--mesh", "batch:2,model:2"
STEPS = "--data", "synthetic", "--steps", 3, "--lr", 0.2


def log_probabilities(weights, ids):
    """For `ids` of [rows, positions]."""
    w = {name: np.float64(value) for name, value in weights.items()}
    x = w["embedding.weight"][ids]
    for layer in "01":
        h = c = np.zeros_like(x[:, 0])
        for t in range(x.shape[1]):
            z = x[:, t] @ w[f"lstm.weight_ih_l{layer}"].T + w[f"lstm.bias_ih_l{layer}"]
            z += h @ w[f"lstm.weight_hh_l{layer}"].T + w[f"lstm.bias_hh_l{layer}"]
            i, f, _, o = np.split(1 / (1 + np.exp(-z)), 4, axis=1)
            c = f * c + i * np.tanh(np.split(z, 4, axis=1)[2])
            x[:, t] = h = o * np.tanh(c)
    return log_softmax(x @ w["head.weight"].T + w["head.bias"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(MODEL, tmp_path_factory.mktemp("lstm") / "train", *SIZES)


@pytest.fixture(scope="module")
def trained(plain):
    return train(plain, *STEPS)


def test_loss_and_gradients(plain, trained, tmp_path):
    ids = np.random.default_rng(0).integers(20, size=(4, 9))
    data = write_tensors(tmp_path / "ids.safetensors", {"input_ids": ids, "labels": ids})
    actual = train(plain, "--init", trained.saved, "--data", data, "--steps", 1)

    def loss(weights):
        return -np.take_along_axis(
            log_probabilities(weights, ids[:, :-1]), ids[:, 1:, None], 2
        ).mean()

    assert_scalars_close(actual.losses, [loss(trained.weights)])
    assert actual.gradients.keys() == trained.weights.keys()
    for name, gradient in actual.gradients.items():
        step = 1e-6 * np.sign(np.float64(gradient))
        up, down = (
            loss(trained.weights | {name: trained.weights[name] + d}) for d in (step, -step)
        )
        assert_scalars_close(np.abs(gradient).sum(), (up - down) / 2e-6, name)


def test_split_and_pipelined(trained, tmp_path):
    layout = "--mesh", "model:2,stage:2", "--layout", "hidden:model,layers:stage"
    executable = build(MODEL, tmp_path / "train", *SIZES, *layout, "--microbatches", 2)
    assert_same_training(train(executable, *STEPS), trained)


def test_data_parallelism_exchanges_nothing_at_each_position():
    short, long = (
        check(MODEL, "--set", f"length={length}", "--mesh", "batch:2")["collectives"]
        for length in (8, 8192)
    )
    assert short == long


def test_the_backward_pass_repeats_no_scan_unless_asked():
    def loops(*flags):
        text = meshc("build", MODEL, "--emit", "recompute", *flags).stdout
        return text.split("named.function")[1].count("named.scan time")

    assert (loops(), loops("--recompute", "selective")) == (2, 3)


@pytest.mark.parametrize(
    ("builder", "flags"),
    [
        (build, ()),
        (build, (*SPLIT, "--beams", 3)),
        pytest.param(build_emulated, (), marks=needs_nvcc),
    ],
)
def test_generates_what_the_whole_model_would(trained, builder, flags, tmp_path):
    executable = builder(MODEL, tmp_path / "generate", *SIZES, *GENERATE, *flags)
    prompts = [[3], [5, 1, 7, 2], [9, 9], [1, 2, 3, 4, 5, 6], [8], [0, 19, 4]]
    for prompt, line in zip(prompts, generate(executable, trained.saved, prompts), strict=True):
        assert len(prompt + line["ids"]) == 9
        choices = log_probabilities(trained.weights, np.array([prompt + line["ids"]]))
        choices = choices[0, len(prompt) - 1 : -1]
        chosen = choices[np.arange(len(choices)), line["ids"]]
        assert line["logprob"] == pytest.approx(chosen.sum(), abs=1e-4)
        assert flags or line["ids"] == choices.argmax(-1).tolist()
