"""A run depends on its seed and its data, and not on the mesh or on chance."""

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.compare import assert_same_training, assert_tensors_identical
from support.cuda import build_emulated, needs_nvcc
from support.paths import GPT2_REFERENCE
from support.training import read_weights, train

from end_to_end.resumable import MODEL, SQUARE, WIDE

STEPS = "--data", GPT2_REFERENCE / "batch.safetensors", "--steps", 6
MESHES = {"square": SQUARE, "sequence-and-width": WIDE}


def save_only(executable, folder, *flags):
    run(executable, "--steps", 0, "--save", folder, *flags)
    return read_weights(folder)


@pytest.mark.parametrize("mesh", [(), SQUARE], ids=["one-device", "square"])
def test_run_repeats_bit_for_bit(gpt2, mesh):
    first, second = (train(gpt2(*MODEL, *mesh), *STEPS, "--threads", 8) for _ in range(2))
    assert (first.losses, first.norms) == (second.losses, second.norms)
    assert_tensors_identical(first.gradients, second.gradients)
    assert_tensors_identical(first.weights, second.weights)


def test_seed_changes_the_run(gpt2):
    first, second = (train(gpt2(*MODEL), *STEPS, "--seed", seed) for seed in (0, 1))
    assert not set(first.losses) & set(second.losses)


@pytest.mark.parametrize("mesh", MESHES)
def test_initial_weights_are_identical_on_every_mesh(gpt2, mesh, tmp_path):
    single = save_only(gpt2(*MODEL), tmp_path / "single", "--seed", 7)
    assert single["transformer.wte.weight"].std() == pytest.approx(0.02, rel=0.05)
    sharded = save_only(gpt2(*MODEL, *MESHES[mesh]), tmp_path / "sharded", "--seed", 7)
    assert_tensors_identical(sharded, single)


@pytest.mark.parametrize("mesh", MESHES)
def test_dropout_and_data_order_are_alike_on_every_mesh(gpt2, mesh):
    assert_same_training(train(gpt2(*MODEL, *MESHES[mesh]), *STEPS), train(gpt2(*MODEL), *STEPS))


@needs_nvcc
def test_emulated_gpus_drop_what_the_cpu_drops(gpt2, tmp_path):
    emulated = build_emulated("gpt2", tmp_path / "train", *MODEL, *SQUARE)
    assert_same_training(train(emulated, *STEPS), train(gpt2(*MODEL), *STEPS))


def test_random_values_ignore_the_number_of_slices(tmp_path):
    body = """
      Dim entries{"entries", 496};
      Tensor noisy = dropout(m.input("x", {entries}), 0.5);
      m.minimize(sum(noisy * m.parameter("normal", {entries}, normal(1))) +
                 sum(m.parameter("uniform", {entries}, uniform(-1, 1))));"""
    model = write_model(tmp_path / "noise.cc", body)
    runs = [
        train(
            build(model, tmp_path / f"train{n}", "--mesh", f"all:{n}", "--layout", "entries:all"),
            *("--data", "synthetic", "--steps", 1, "--lr", 0),
        )
        for n in (4, 8, 16)
    ]
    assert 200 < np.count_nonzero(runs[0].gradients["normal"]) < 296
    for other in runs[1:]:
        assert_tensors_identical(other.weights, runs[0].weights)
        assert_tensors_identical(other.gradients, runs[0].gradients)


def test_saved_weights_load_on_another_mesh(gpt2, tmp_path):
    trained = train(gpt2(*MODEL, *SQUARE), *STEPS)
    other = gpt2(*MODEL, *WIDE)
    copied = save_only(other, tmp_path / "copy", "--init", trained.saved)
    assert_tensors_identical(copied, trained.weights)

    resumed = train(other, "--init", trained.saved, *STEPS)
    assert resumed.losses[0] < trained.losses[0] - 0.1
    assert_same_training(resumed, train(gpt2(*MODEL), "--init", tmp_path / "copy", *STEPS))
