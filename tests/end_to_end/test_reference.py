"""GPT-2 trains as PyTorch does, on every mesh."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import check
from support.compare import assert_report_describes_run, assert_scalars_close, assert_tensors_close
from support.paths import GPT2_REFERENCE
from support.reference import (
    BATCH,
    MESHES,
    MODEL,
    RUNS,
    assert_matches_reference,
    train_like_reference,
)
from support.training import Training, read_weights, train, write_tensors


@pytest.mark.parametrize("optimizer", RUNS)
@pytest.mark.parametrize("mesh", MESHES)
def test_matches_reference_and_its_own_report(gpt2, mesh, optimizer):
    flags = *MODEL, "--optimizer", optimizer, *MESHES[mesh]
    training = train_like_reference(gpt2(*flags), optimizer)
    assert_matches_reference(training, optimizer)
    report = check("gpt2", *flags)
    assert_report_describes_run(report, training)
    assert bool(report["collectives"]) == (mesh != "one-device")
    assert report["parameters"] == sum(weight.size for weight in training.weights.values())


@pytest.mark.parametrize("mesh", MESHES)
def test_every_weight_takes_the_clipped_step(gpt2, mesh):
    """That includes the tied embedding, and weights that several devices hold."""
    executable = gpt2(*MODEL, "--optimizer", "sgd", *MESHES[mesh])
    flags = "--no-shuffle", "--steps", 1, "--lr", 1, "--clip-norm", 2
    training = train(executable, "--init", GPT2_REFERENCE, "--data", BATCH, *flags)
    scale = 2 / RUNS["sgd"]["grad_norms"][0]
    gradients = load_file(GPT2_REFERENCE / "gradients.safetensors")
    assert_tensors_close(
        {name: w - training.weights[name] for name, w in read_weights(GPT2_REFERENCE).items()},
        {name: scale * gradient for name, gradient in gradients.items()},
    )


def train_on_rows(gpt2, mesh, path, counted_rows) -> Training:
    """One step on the first batch, with the labels of all other rows ignored."""
    batch = {name: tensor[:8] for name, tensor in load_file(BATCH).items()}
    batch["labels"][~np.isin(range(8), counted_rows)] = -100
    executable = gpt2(*MODEL, "--optimizer", "adamw", *MESHES[mesh])
    flags = "--init", GPT2_REFERENCE, "--no-shuffle", "--steps", 1
    return train(executable, "--data", write_tensors(path, batch), *flags)


def test_loss_is_a_mean_over_labels_and_not_over_devices(gpt2, tmp_path):
    counts = (load_file(BATCH)["labels"][:8, 1:] != -100).reshape(4, -1).sum(axis=1)
    assert len(set(counts)) > 1
    shares = [
        train_on_rows(gpt2, "batch", tmp_path / f"{i}.safetensors", [2 * i, 2 * i + 1]).losses[0]
        for i in range(4)
    ]
    assert_scalars_close(np.average(shares, weights=counts), RUNS["adamw"]["losses"][0])


@pytest.mark.parametrize("mesh", ["one-device", "batch-and-model"])
def test_batch_with_no_counted_label_gives_zero(gpt2, mesh, tmp_path):
    training = train_on_rows(gpt2, mesh, tmp_path / "ignored.safetensors", [])
    assert (training.losses, training.norms) == ([0], [0])
    for name, weight in read_weights(GPT2_REFERENCE).items():
        assert not training.gradients[name].any()
        np.testing.assert_array_equal(training.weights[name], weight)
