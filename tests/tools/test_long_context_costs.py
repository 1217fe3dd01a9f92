"""What a split sequence costs at 128k tokens, and what ZeRO shards over, by `meshc check`."""

import pytest
from support.commands import check

LLAMA = "llama", "--set", "vocab=128256,heads=8,length=131072,batch=1"
LLAMA_8B = *LLAMA, "--set", "layers=32,d_model=4096,d_ff=14336,query_heads=32"
LLAMA_70B = *LLAMA, "--set", "layers=80,d_model=8192,d_ff=28672,query_heads=64"
ON_GPU = "--precision", "bf16", "--target", "cuda"
TENSOR = "heads:model,d_ff:model,vocab:model"


def test_llama_70b_fits_80_gb_on_tensor_8_by_context_8():
    report = check(
        *(*LLAMA_70B, *ON_GPU, "--mesh", "ctx:8,model:8", "--zero", 1, "--recompute", "full"),
        *("--layout", f"length:ctx,{TENSOR},residual_length:ctx+model", "--strict"),
    )
    assert report["memory"]["peak"] <= 80e9


def test_a_split_sequence_computes_about_as_long_as_split_heads():
    def compute(layout):
        flags = "--mesh", "model:8", "--layout", layout, "--hardware", "h100"
        return check(*LLAMA_8B, *ON_GPU, *flags)["estimate"]["compute_seconds"]

    heads = compute(f"{TENSOR},residual_length:model")
    assert compute("length:model") == pytest.approx(heads, rel=0.1)


def groups(report) -> set:
    return {tuple(call["axes"]) for call in report["collectives"]}


def assert_state_is_split(report, ways, *flags):
    """As finely as by data parallelism over so many devices."""
    expected = check("gpt2", "--mesh", f"batch:{ways}", *flags)["memory"]["optimizer"]
    assert report["memory"]["optimizer"] == pytest.approx(expected, rel=0.01)


def test_zero_shards_over_the_batch_and_the_sequence():
    flags = "gpt2", "--mesh", "batch:2,ctx:4", "--layout", "batch:batch,length:ctx"
    whole, sharded = (check(*flags, "--zero", zero) for zero in (0, 1))
    assert_state_is_split(sharded, 8, "--zero", 1)
    assert groups(sharded) == groups(whole)


def test_zero_shards_an_embedding_that_tensor_parallelism_replicates():
    flags = "gpt2", "--mesh", "batch:2,model:4", "--layout", "batch:batch,heads:model,d_ff:model"
    report = check(*flags, "--zero", 3)
    assert_state_is_split(report, 8, "--zero", 3)
    # The layers' norms and biases are too small to be gathered over more devices.
    gathers = [c for c in report["collectives"] if c["kind"] == "all_gather"]
    assert all(c["count"] == 1 for c in gathers if c["axes"] == ["batch", "model"])


@pytest.mark.parametrize(("width", "ways"), [(768, 2), (3072, 8)])
def test_zero_takes_a_new_communicator_only_if_it_saves_more(width, ways):
    flags = "--set", f"d_model={width}", "--zero", 1
    split = "--mesh", "batch:2,keys:4", "--layout", "batch:batch,memory_length:keys"
    report = check("gpt2", *flags, *split)
    assert_state_is_split(report, ways, *flags)
    assert (("batch", "keys") in groups(report)) == (ways == 8)
