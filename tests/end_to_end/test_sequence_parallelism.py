"""Splitting the sequence, or one dimension over several mesh dimensions, changes no result."""

from collections import Counter

import pytest
from support.cases import Case, widened
from support.commands import build, check
from support.compare import assert_report_describes_run

TENSOR = "heads:model,d_ff:model,vocab:model"
CONTEXT = "length:ctx,target_length:ctx"
SPLITS = {
    "two-axes": ("node:2,gpu:2", "batch:node+gpu"),
    "sequence": ("batch:2,model:2", f"batch:batch,{TENSOR},residual_length:model"),
    "context": ("ctx:4", CONTEXT),
    "context-and-keys": ("ctx:2,keys:2", f"{CONTEXT},memory_length:keys"),
    "context-and-sequence": ("ctx:2,model:2", f"{CONTEXT},{TENSOR},residual_length:ctx+model"),
}
SAMPLE = [
    ("gpt2", "context-and-sequence"),
    ("gpt2", "context-and-keys"),
    ("bert", "context-and-sequence"),
    ("t5", "context-and-sequence"),
    ("t5", "two-axes"),
]
MATRIX = [(name, split) for name in ("gpt2", "bert", "t5") for split in SPLITS]


def flags_of(split):
    mesh, layout = SPLITS[split]
    return "--mesh", mesh, "--layout", layout


@pytest.mark.parametrize(("name", "split"), widened(SAMPLE, MATRIX))
def test_matches_reference_and_its_own_report(name, split, tmp_path):
    case = Case(name)
    flags = *case.flags, *flags_of(split)
    training = case.train_and_compare(build(case.model, tmp_path / "train", *flags), "adamw")
    assert_report_describes_run(check(case.model, *flags), training)


# An activation is then larger than any parameter that the devices along `model` all hold.
SIZES = "batch=16,length=64,d_model=8,heads=2,d_ff=16,vocab=32"
ACTIVATION = 16 * 64 * 8
BLOCKS_IN_A_LAYER = {"gpt2": 2, "bert": 2, "t5": 5}


def calls_in_a_layer(model, precision, *flags) -> Counter:
    """Those of at least a quarter of an activation, by kind, axes and bytes for each element."""
    calls = Counter()
    for layers, sign in (3, 1), (2, -1):
        sizes = f"{SIZES},layers={layers}" + (",target_length=64,d_kv=4" if model == "t5" else "")
        for call in check(model, "--set", sizes, "--precision", precision, *flags)["collectives"]:
            if call["elements"] >= ACTIVATION / 4:
                key = call["kind"], "+".join(call["axes"]), call["bytes"] // call["elements"]
                calls[key] += sign * call["count"]
    return Counter({key: count for key, count in calls.items() if count != 0})


@pytest.mark.parametrize(("precision", "width"), [("f32", 4), ("bf16", 2)])
@pytest.mark.parametrize("model", ["gpt2", "bert"])
def test_a_tensor_parallel_layer_has_four_all_reduces(model, precision, width):
    calls = calls_in_a_layer(model, precision, "--mesh", "model:2")
    assert calls == {("all_reduce", "model", width): 4}


@pytest.mark.parametrize(("precision", "width"), [("f32", 4), ("bf16", 2)])
@pytest.mark.parametrize("split", ["sequence", "context-and-sequence"])
@pytest.mark.parametrize("model", BLOCKS_IN_A_LAYER)
def test_sequence_parallelism_leaves_no_all_reduce_in_a_layer(model, split, precision, width):
    calls = calls_in_a_layer(model, precision, *flags_of(split))
    over_model = {key: count for key, count in calls.items() if "model" in key[1]}
    blocks = BLOCKS_IN_A_LAYER[model]
    # The backward pass may gather a block's input again.
    assert 2 * blocks <= over_model.pop(("all_gather", "model", width)) <= 3 * blocks
    assert over_model == {("reduce_scatter", "model", width): 2 * blocks}


@pytest.mark.parametrize("model", BLOCKS_IN_A_LAYER)
def test_sequence_parallelism_leaves_none_around_the_stack(model):
    report = check(model, "--set", f"{SIZES},layers=2", *flags_of("sequence"))
    sums = [call for call in report["collectives"] if call["kind"] == "all_reduce"]
    assert max(call["elements"] for call in sums if call["axes"] == ["model"]) < ACTIVATION / 4


def test_queries_and_keys_cannot_share_a_mesh_dimension():
    flags = "--mesh", "ctx:2", "--layout", "length:ctx,memory_length:ctx"
    report = check("gpt2", "--set", SIZES, *flags, status=1)
    assert {each["code"] for each in report["diagnostics"]} == {"shared-mesh-dimension"}
    assert all(each["fixes"] for each in report["diagnostics"])
