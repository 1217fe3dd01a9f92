"""What is built, how it is trained, and what it must agree with."""

from dataclasses import dataclass
from pathlib import Path

from gpu_check.results import Tolerance

# Those of tests/fixtures/README.md.
EXACT = Tolerance(loss=2e-5, gradient=5e-5)
ROUNDED = Tolerance(loss=0.02, gradient=0.05)

BENCHMARK = "gpt2-124m"
BENCHMARK_MODEL = {"layers": 12, "d_model": 768, "heads": 12, "vocab": 50304, "length": 1024}
BENCHMARK_BATCH = 16


@dataclass(frozen=True)
class Case:
    name: str
    program: str
    expected: str  # a fixture's optimizer, or one of CPU_MODELS
    tolerance: Tolerance = EXACT
    flags: tuple[str, ...] = ()
    ranks: int = 1


def small_model(heads: int, dropout: float) -> list[str]:
    """Its sequences span several blocks of the attention kernels, and end inside one."""
    sizes = "layers=2,d_model=128,vocab=256,length=168,batch=2"
    return ["--set", f"{sizes},heads={heads},dropout={dropout}"]


# The fixture's heads are too small for tensor cores, so these are recorded from the CPU target.
CPU_MODELS = {
    "depth-32": small_model(heads=4, dropout=0.1),
    "depth-64": small_model(heads=2, dropout=0),
    "depth-128": small_model(heads=1, dropout=0.1),
}
CPU_TRAINING = ["--data", "synthetic", "--steps", "4", "--lr", "0.001"]


def programs(fixture: Path) -> dict[str, list[str]]:
    """The flags of `meshc build gpt2` for each."""
    reference = ["--config", str(fixture / "config.json"), "--set", "batch=8,length=16"]
    sizes = ",".join(f"{name}={size}" for name, size in BENCHMARK_MODEL.items())
    return {
        BENCHMARK: ["--set", f"{sizes},batch={BENCHMARK_BATCH},dropout=0", "--precision", "bf16"],
        "adamw": reference,
        "sgd": [*reference, "--optimizer", "sgd"],
        "bf16": [*reference, "--precision", "bf16"],
        "f16": [*reference, "--precision", "f16"],
        "batch-2": [*reference, "--mesh", "batch:2"],
        "model-2": [*reference, "--mesh", "model:2"],
        "dropout": CPU_MODELS["depth-32"],
        "depth-32": [*CPU_MODELS["depth-32"], "--precision", "f16"],
        "depth-64": [*CPU_MODELS["depth-64"], "--precision", "bf16"],
        "depth-128": [*CPU_MODELS["depth-128"], "--precision", "bf16"],
    }


CASES = [
    Case("reference-adamw", "adamw", "adamw"),
    Case("reference-no-graphs", "adamw", "adamw", flags=("--no-graphs",)),
    Case("reference-sgd", "sgd", "sgd"),
    Case("reference-bf16", "bf16", "adamw", ROUNDED),
    Case("reference-f16", "f16", "adamw", ROUNDED),
    Case("dropout", "dropout", "depth-32"),
    *(Case(f"attention-{name}", name, name, ROUNDED) for name in CPU_MODELS),
    Case("two-ranks-batch", "batch-2", "adamw", ranks=2),
    Case("two-ranks-model", "model-2", "adamw", ranks=2),
]

SANITIZED_PROGRAM = "depth-64"
