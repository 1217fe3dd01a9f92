"""GPT-2 trains as PyTorch does, on every mesh."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import check
from support.compare import assert_report_describes_run, assert_scalars_close, assert_tensors_close
from support.cuda import build_emulated, needs_nvcc
from support.paths import GPT2_REFERENCE
from support.training import Training, read_weights, train, write_tensors

RUNS = {
    run["optimizer"]: run
    for run in json.loads((GPT2_REFERENCE / "expected.json").read_text())["runs"]
}
MODEL = "--config", GPT2_REFERENCE / "config.json", "--set", "batch=8,length=16"
BATCH = GPT2_REFERENCE / "batch.safetensors"
MESHES = {
    "one-device": (),
    "batch": ("--mesh", "batch:4"),
    "model": ("--mesh", "model:2"),
    "batch-and-model": ("--mesh", "batch:2,model:2"),
    "width-and-keys": ("--mesh", "x:2,y:2", "--layout", "batch:x,d_model:y,memory_length:y"),
    "sequence": ("--mesh", "x:2,y:2", "--layout", "length:x,heads:y,d_ff:y,vocab:y"),
    "residual": ("--mesh", "x:4", "--layout", "residual_length:x,heads:x,d_ff:x,vocab:x"),
}


def train_like_reference(executable, optimizer) -> Training:
    run = RUNS[optimizer]
    return train(
        executable,
        *("--init", GPT2_REFERENCE, "--data", BATCH, "--no-shuffle"),
        *("--steps", len(run["losses"]), "--lr", run["lr"]),
        *("--weight-decay", run["weight_decay"], "--clip-norm", run["clip_norm"]),
    )


def assert_matches_reference(training: Training, optimizer):
    assert_tensors_close(training.gradients, load_file(GPT2_REFERENCE / "gradients.safetensors"))
    assert_scalars_close(training.losses, RUNS[optimizer]["losses"])
    assert_scalars_close(training.norms, RUNS[optimizer]["grad_norms"], "gradient norms")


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


@needs_nvcc
def test_emulated_gpus_match_reference(tmp_path):
    executable = build_emulated("gpt2", tmp_path / "train", *MODEL, *MESHES["batch-and-model"])
    assert_matches_reference(train_like_reference(executable, "adamw"), "adamw")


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
