"""Microbatches, recomputation, ZeRO and pipelines change no result.

MESHC_WHOLE_MATRIX=1 runs each strategy on each reference case, rather than on one.
"""

import itertools

import pytest
from support.cases import Case, widened
from support.commands import build, check
from support.compare import (
    assert_report_covers_gpu,
    assert_report_describes_run,
    assert_same_training,
)
from support.cuda import build_emulated, needs_nvcc
from support.launchers import MPIRUN
from support.reference import MODEL, assert_near_reference, train_like_reference
from support.training import train

from end_to_end.resumable import MODEL as WITH_DROPOUT
from end_to_end.resumable import STEPS, Resumable

TENSOR = "batch:batch,d_ff:model,heads:model,vocab:model"
TOGETHER = (
    *("--mesh", "stage:2,batch:2,model:2"),
    *("--layout", f"{TENSOR},residual_length:model,layers:stage"),
    *("--zero", 1, "--microbatches", 4, "--recompute", "selective"),
)
EXPERTS = "--layout", f"{TENSOR},residual_length:model,layers:stage,experts:batch"
STRATEGIES = {
    "microbatches": ("--microbatches", 4),
    "selective": ("--recompute", "selective"),
    "full": ("--recompute", "full"),
    "zero-1": ("--mesh", "batch:4", "--zero", 1),
    "zero-2": ("--mesh", "batch:2", "--zero", 2, "--microbatches", 2),
    "zero-3": ("--mesh", "batch:2,model:2", "--zero", 3),
    "pipeline": ("--mesh", "stage:2", "--layout", "layers:stage"),
    "context": ("--mesh", "ctx:2", "--layout", "length:ctx", "--microbatches", 2),
    "two-axes": ("--mesh", "node:2,gpu:2", "--layout", "batch:node+gpu"),
    "together": TOGETHER,
}
CASES = [("gpt2", "adamw"), ("t5-gated", "adafactor"), ("bert", "lamb"), ("t5", "adamw")]
MATRIX = list(itertools.product(STRATEGIES, CASES))
SAMPLE = [
    *zip(list(STRATEGIES)[:-3], itertools.cycle(CASES)),
    ("context", CASES[0]),
    ("together", CASES[2]),
]


@pytest.mark.parametrize(("strategy", "case"), widened(SAMPLE, MATRIX), ids=str)
def test_matches_reference(strategy, case, tmp_path):
    name, optimizer = case
    reference = Case(name)
    flags = *reference.flags, "--optimizer", optimizer, *STRATEGIES[strategy]
    executable = build(reference.model, tmp_path / "train", *flags)
    training = reference.train_and_compare(executable, optimizer)
    assert_report_describes_run(check(reference.model, *flags), training)


@pytest.mark.parametrize(("name", "optimizer"), widened(CASES[:2], CASES))
def test_all_together_under_mpirun(name, optimizer, tmp_path):
    case = Case(name)
    executable = build(
        case.model, tmp_path / "train", *case.flags, "--optimizer", optimizer, *TOGETHER
    )
    case.train_and_compare(executable, optimizer, launcher=(*MPIRUN, "-np", 8))


@needs_nvcc
@pytest.mark.parametrize(
    ("strategy", "case"),
    widened([("together", CASES[0]), ("zero-3", CASES[0])], MATRIX),
    ids=str,
)
def test_emulated_gpus_match_reference(strategy, case, tmp_path):
    name, optimizer = case
    reference = Case(name)
    flags = *reference.flags, "--optimizer", optimizer, *STRATEGIES[strategy]
    executable = build_emulated(reference.model, tmp_path / "train", *flags)
    training = reference.train_and_compare(executable, optimizer)
    assert_report_covers_gpu(check(reference.model, *flags, "--target", "cuda"), training)


@pytest.mark.parametrize(
    "flags",
    [
        (*TOGETHER, "--precision", "bf16", "--reduce-precision", "bf16"),
        (*STRATEGIES["zero-3"], "--microbatches", 2, "--precision", "f16"),
    ],
    ids=["bf16", "f16"],
)
def test_16_bits_stay_near_the_reference(gpt2, flags):
    assert_near_reference(train_like_reference(gpt2(*MODEL, *flags), "adamw"), "adamw")


def pipeline(stages, interleave, microbatches):
    return (
        *("--mesh", f"stage:{stages}", "--layout", "layers:stage"),
        *("--interleave", interleave, "--microbatches", microbatches),
    )


@pytest.mark.parametrize(
    ("model", "sizes", "flags"),
    [
        ("gpt2", "layers=12,batch=7", (*pipeline(3, 2, 7), "--recompute", "full")),
        ("t5", "layers=4,batch=3,d_kv=4,d_ff=12,target_length=4", pipeline(2, 2, 3)),
        (
            "gpt2",
            "layers=4,batch=8,experts=4",
            (*TOGETHER, "--interleave", 2, "--zero", 3, *EXPERTS),
        ),
    ],
    ids=["gpt2", "t5", "experts"],
)
def test_interleaving_with_dropout_agrees_with_one_device(model, sizes, flags, tmp_path):
    sizes = "--set", f"d_model=8,heads=2,vocab=32,length=8,{sizes}"
    split, whole = (
        train(build(model, tmp_path / name, *sizes, *more), "--data", "synthetic", "--steps", 3)
        for name, more in [("split", flags), ("whole", ())]
    )
    assert_same_training(split, whole)
    assert_report_describes_run(check(model, *sizes, *flags), split)


@pytest.mark.parametrize(("layers", "stages"), [(7, (2, 2, 4)), (5, (4, 1, 2))])
def test_stages_need_not_divide_the_layers(gpt2, layers, stages, tmp_path):
    sizes = *WITH_DROPOUT, "--set", f"layers={layers}"
    unbroken = Resumable(tmp_path / "unbroken").train(gpt2(*sizes), steps=STEPS)
    job = Resumable(tmp_path / "moved")
    for flags, steps in (pipeline(*stages), 3), ((), 7), (pipeline(*stages), STEPS):
        job.train(gpt2(*sizes, *flags), steps=steps)
    job.assert_close(unbroken)


def test_checkpoints_move_between_strategies(gpt2, tmp_path):
    unbroken = Resumable(tmp_path / "unbroken").train(gpt2(*WITH_DROPOUT), steps=STEPS)
    job = Resumable(tmp_path / "moved")
    odd_shards = "--mesh", "batch:3", "--pad", "batch", "--zero", 3
    context = "--mesh", "ctx:2,model:2", "--layout", "length:ctx,d_ff:model", "--zero", 2
    for flags, steps in (TOGETHER, 3), (odd_shards, 7), (context, 9), (TOGETHER, 11), ((), STEPS):
        job.train(gpt2(*WITH_DROPOUT, *flags), steps=steps)
    job.assert_close(unbroken)
