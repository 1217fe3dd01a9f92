"""What the cost model expects of the schedules, on layouts of published runs."""

import pytest
from support.commands import check
from support.paths import ROOT

ON_H100 = "--precision", "bf16", "--target", "cuda", "--hardware", "h100"
GPT_22B = "gpt2", "--set", "layers=48,d_model=6144,heads=64,vocab=51200,length=2048,batch=16"
LLAMA_8B = (
    *(ROOT / "models/examples/llama.cc", "--set"),
    "layers=32,d_model=4096,d_ff=14336,query_heads=32,heads=8,vocab=128256,length=8192,batch=64",
)
TENSOR = "--mesh model:8 --microbatches 4 --layout heads:model,d_ff:model,vocab:model"
DATA = "--mesh batch:32 --layout batch:batch"


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (GPT_22B, f"{TENSOR} --recompute full"),
        (GPT_22B, f"{TENSOR},residual_length:model"),
        (LLAMA_8B, f"{DATA} --microbatches 2 --zero 1"),
    ],
    ids=["tensor", "sequence", "zero 1"],
)
def test_most_communication_is_hidden_within_the_memory_budget(model, flags, monkeypatch):
    overlapped = check(*model, *flags.split(), *ON_H100)
    monkeypatch.setenv("MESHC_CAPABILITIES", "overlap_percent=0")
    plain = check(*model, *flags.split(), *ON_H100)
    now, before = overlapped["estimate"], plain["estimate"]
    assert now["communication_seconds"] < before["communication_seconds"] / 2
    assert now["step_seconds"] < before["step_seconds"]
    assert overlapped["memory"]["peak"] <= plain["memory"]["peak"] + overlapped["overlap_budget"]
    assert plain["overlap_budget"] == 0


def test_a_layers_small_tensors_share_their_calls():
    calls = check(*LLAMA_8B, *DATA.split(), "--zero", 3, *ON_H100)["collectives"]
    # A layer gathers two types in each direction, and scatters seven matrices and its norms.
    assert sum(call["count"] for call in calls) <= 32 * (2 * 2 + 7 + 1) + 12
