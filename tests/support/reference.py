"""GPT-2's reference case, and PyTorch's results for it."""

import json

from safetensors.numpy import load_file

from support.compare import assert_close_in_16_bits, assert_scalars_close, assert_tensors_close
from support.paths import GPT2_REFERENCE
from support.training import Training, train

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


def train_like_reference(executable, optimizer, *flags) -> Training:
    run = RUNS[optimizer]
    return train(
        executable,
        *("--init", GPT2_REFERENCE, "--data", BATCH, "--no-shuffle"),
        *("--steps", len(run["losses"]), "--lr", run["lr"]),
        *("--weight-decay", run["weight_decay"], "--clip-norm", run["clip_norm"]),
        *flags,
    )


def assert_matches_reference(training: Training, optimizer):
    assert_tensors_close(training.gradients, load_file(GPT2_REFERENCE / "gradients.safetensors"))
    assert_scalars_close(training.losses, RUNS[optimizer]["losses"])
    assert_scalars_close(training.norms, RUNS[optimizer]["grad_norms"], "gradient norms")


def assert_near_reference(training: Training, optimizer):
    gradients = load_file(GPT2_REFERENCE / "gradients.safetensors")
    assert_close_in_16_bits(training, RUNS[optimizer]["losses"], gradients)
