"""Padding lets any size run on any mesh, and never reaches a result or a saved file."""

import pytest
from support.commands import check
from support.compare import (
    assert_report_describes_run,
    assert_same_training,
    assert_tensors_close,
    shapes,
)
from support.training import train

# Every dimension is odd, and dropout is on.
ODD = "--set", "layers=2,d_model=21,heads=3,d_ff=35,vocab=101,length=9,batch=5"
SGD = "--optimizer", "sgd"
STEPS = "--data", "synthetic", "--steps", 4, "--lr", 0.1, "--weight-decay", 0.1
PLACEMENTS = {
    "vocab-2": "--mesh model:2 --layout vocab:model --pad vocab",
    "vocab-4": "--mesh model:4 --layout vocab:model --pad vocab",
    "heads": "--mesh model:2 --layout heads:model --pad heads",
    "batch": "--mesh batch:4 --pad batch",
    "standard": "--mesh batch:2,model:4 --pad batch --pad vocab --pad heads --pad d_ff",
    "width-and-keys": "--mesh x:2 --layout d_model:x,memory_length:x"
    " --pad d_model --pad memory_length",
    "sequence": "--mesh x:4 --layout length:x --pad length",
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_padded_gpt2_trains_like_one_device(gpt2, placement):
    flags = *ODD, *SGD, *PLACEMENTS[placement].split()
    single, padded = train(gpt2(*ODD, *SGD), *STEPS), train(gpt2(*flags), *STEPS)
    assert_same_training(padded, single)
    assert_tensors_close(padded.weights, single.weights)
    assert shapes(padded.weights)["transformer.wte.weight"] == (101, 21)
    assert shapes(padded.weights)["transformer.h.1.attn.c_attn.weight"] == (21, 63)
    report = check("gpt2", *flags)
    assert_report_describes_run(report, padded)
    assert report["parameters"] == sum(weight.size for weight in single.weights.values())


def test_padded_build_reads_unpadded_weights(gpt2):
    single, padded = gpt2(*ODD, *SGD), gpt2(*ODD, *SGD, *PLACEMENTS["standard"].split())
    resumed = "--init", train(single, *STEPS).saved, *STEPS
    assert_same_training(train(padded, *resumed), train(single, *resumed))


@pytest.mark.parametrize("mesh", ["model:2", "model:4"])
def test_gpt2s_own_vocabulary_under_adamw(gpt2, mesh):
    model = "--set", "layers=2,d_model=16,heads=4,vocab=50257,length=8,batch=4"
    steps = "--data", "synthetic", "--steps", 10
    padded = train(gpt2(*model, "--mesh", mesh, "--pad", "vocab"), *steps)
    assert_same_training(padded, train(gpt2(*model), *steps))
    assert shapes(padded.weights)["transformer.wte.weight"] == (50257, 16)
