"""GPT-2's reference case, and PyTorch's results for it."""

from safetensors.numpy import load_file

from support.cases import Case
from support.compare import assert_close_in_16_bits
from support.launchers import Job
from support.training import Training, read_metrics, train

CASE = Case("gpt2")
RUNS = CASE.runs
MODEL = CASE.flags
BATCH = CASE.batch
# For a Job, in whose folder the outputs land.
LIKE_REFERENCE = (
    *CASE.run_flags("adamw"),
    *("--metrics", "metrics.jsonl", "--save-gradients", "gradients.safetensors"),
)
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
    return train(executable, *CASE.run_flags(optimizer), *flags)


def assert_matches_reference(training: Training, optimizer):
    CASE.assert_matches(optimizer, training.losses, training.norms, training.gradients)


def assert_job_matches_reference(job: Job):
    """Waits for a job that was given LIKE_REFERENCE."""
    job.wait()
    steps = read_metrics(job.folder / "metrics.jsonl")
    CASE.assert_matches(
        "adamw",
        losses=[step["loss"] for step in steps],
        norms=[step["grad_norm"] for step in steps],
        gradients=load_file(job.folder / "gradients.safetensors"),
    )


def assert_near_reference(training: Training, optimizer):
    assert_close_in_16_bits(training, RUNS[optimizer]["losses"], CASE.gradients())
