"""Attention over a split sequence passes its keys round a ring, and changes no result."""

import functools

import pytest
from support.commands import build, check, write_model
from support.compare import (
    assert_close_in_16_bits,
    assert_report_covers_gpu,
    assert_report_describes_run,
    assert_same_training,
)
from support.cuda import build_emulated, needs_nvcc
from support.launchers import MPIRUN
from support.paths import FIXTURES
from support.training import train

# Large weights make each query attend to few keys, so that a misplaced one shows.
SHARP = "layers=2,vocab=32,batch=2,d_ff=16,initializer_range=0.3"
MODELS = {
    "gpt2": ("gpt2", "--set", f"{SHARP},d_model=16,heads=2,length=60"),
    "bert": ("bert", "--set", f"{SHARP},d_model=16,heads=2,length=60"),
    "llama": (
        *("llama", "--set"),
        f"{SHARP},d_model=32,d_kv=16,query_heads=4,heads=2,length=60",
    ),
}
MISTRAL = "--config", FIXTURES / "families/mistral/config.json", "--set", "window=39"
MODELS["mistral"] = *MODELS["llama"], *MISTRAL
TENSOR = "heads:model,d_ff:model,vocab:model,residual_length:ctx+model"
STEPS = "--data", "synthetic", "--steps", 2


def over(devices, more=""):
    return f"--mesh ctx:{devices} --layout length:ctx {more}".split()


def ring_calls(report) -> int:
    """Shifts of labels are permutes too, of at most one entry for each token."""
    calls = report["collectives"]
    return sum(c["count"] for c in calls if c["kind"] == "permute" and c["elements"] > 2 * 32)


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    @functools.cache
    def trained(name):
        model, *sizes = MODELS[name]
        return train(build(model, tmp_path_factory.mktemp(name) / "train", *sizes), *STEPS)

    return trained


# A share of 15 has halves of different sizes, and from 5 devices on both directions have a loop.
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("gpt2", over(2, "--zero 2 --microbatches 2")),
        ("gpt2", over(4, "--recompute full")),
        ("gpt2", over(7, "--pad length --zero 3")),
        ("llama", over(3, "--zero 3 --recompute selective")),
        ("llama", over(5, "--zero 1")),
        ("llama", f"--mesh ctx:3,model:2 --layout length:ctx,{TENSOR} --zero 1".split()),
        ("llama", ["--mesh", "s:2,x:2,y:2", "--layout", "layers:s,length:y+x"]),
        ("mistral", over(4, "--zero 1")),
        ("bert", over(5, "--zero 1")),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_agrees_with_one_device(name, flags, on_one_device, tmp_path):
    model, *sizes = MODELS[name]
    split = train(build(model, tmp_path / "train", *sizes, *flags), *STEPS)
    assert_same_training(split, on_one_device(name))
    report = check(model, *sizes, *flags)
    assert ring_calls(report) > 0
    if "s:2" not in flags[1]:
        assert_report_describes_run(report, split)


def test_in_16_bits_under_mpirun(on_one_device, tmp_path):
    model, *sizes = MODELS["gpt2"]
    executable = build(model, tmp_path / "train", *sizes, *over(3, "--precision bf16 --zero 1"))
    split, whole = train(executable, *STEPS, launcher=(*MPIRUN, "-np", 3)), on_one_device("gpt2")
    assert_close_in_16_bits(split, whole.losses, whole.gradients)


@needs_nvcc
def test_on_emulated_gpus(on_one_device, tmp_path):
    model, *sizes = MODELS["llama"]
    flags = *sizes, *over(5, "--precision f16 --zero 1")
    split = train(build_emulated(model, tmp_path / "train", *flags), *STEPS)
    whole = on_one_device("llama")
    assert_close_in_16_bits(split, whole.losses, whole.gradients)
    assert_report_covers_gpu(check(model, *flags, "--target", "cuda"), split)


@pytest.mark.parametrize("devices", [2, 8])
@pytest.mark.parametrize("name", MODELS)
def test_no_device_gathers_the_keys(name, devices):
    report = check(*MODELS[name], "--set", "length=64", *over(devices))
    # In each of two layers, k and v go round in both directions, and their gradients once.
    assert ring_calls(report) == 2 * 6 * (devices - 1)
    gathers = [c for c in report["collectives"] if c["kind"] in ("all_gather", "reduce_scatter")]
    assert all(call["elements"] <= 2 * 64 for call in gathers)


@pytest.mark.parametrize(
    ("window", "flags"),
    [
        (9, over(2, "--zero 1 --recompute full")),
        (26, over(7, "--pad length")),
        (12, ["--mesh", "s:2,x:2,y:2", "--layout", "layers:s,length:y+x"]),
    ],
)
def test_a_short_window_agrees_with_one_device(window, flags, tmp_path):
    model, *sizes = *MODELS["mistral"], "--set", f"window={window}"
    whole = train(build(model, tmp_path / "whole", *sizes), *STEPS)
    assert_same_training(train(build(model, tmp_path / "split", *sizes, *flags), *STEPS), whole)


@pytest.mark.parametrize("devices", [4, 64])
def test_a_short_window_sends_only_its_halo(devices):
    report = check(*MODELS["mistral"], "--set", "length=4096,window=9", *over(devices))
    # In each of two layers, k and v come from one neighbour, and their gradients go back.
    halos = [call for call in report["collectives"] if call["kind"] == "permute"]
    assert sum(call["count"] for call in halos if call["elements"] == 2 * 8 * 2 * 16) == 2 * 4
    assert max(call["elements"] for call in halos) == 2 * 8 * 2 * 16
    assert "all_gather" not in {call["kind"] for call in report["collectives"]}


SHIFTS_ACTIVATIONS = """
  const Dim batch{"batch", 2}, length = m.dim("length", 8), keys{"keys", length.size}, d{"d", 64};
  Tensor x = m.input("x", {batch, length, d}) + m.parameter("positions", {length, d}, normal(1));
  x = x + shift(x, length, 1);
  const Tensor k = rename(x, length, keys);
  const Tensor y = attention(x, k, k * 2, length, keys, d, {.causal = true});
  m.minimize(mean(square(y + shift(y, length, 1))));
"""


def test_ops_that_need_the_true_order_get_it(tmp_path):
    model = write_model(tmp_path / "shifts.cc", SHIFTS_ACTIVATIONS)
    split, whole = (
        train(build(model, tmp_path / name, *flags), *STEPS)
        for name, flags in [("split", over(2)), ("whole", ())]
    )
    assert_same_training(split, whole)

    def passes_keys(length):
        calls = check(model, "--set", f"length={length}", *over(2))["collectives"]
        return any(c["kind"] == "permute" and c["elements"] == length * 64 for c in calls)

    # To reorder long activations would send more than gathering the keys does.
    assert passes_keys(8)
    assert not passes_keys(8192)
