"""What the cost model expects of the schedules, on layouts of published runs."""

import pytest
from support.commands import check

ON_H100 = "--precision", "bf16", "--target", "cuda", "--hardware", "h100"
GPT_22B = "gpt2", "--set", "layers=48,d_model=6144,heads=64,vocab=51200,length=2048,batch=16"
LLAMA_8B = (
    *("llama", "--set"),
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


def test_pieces_leave_the_logits_in_chunks(monkeypatch):
    flags = "gpt2", "--set", "batch=64,vocab=50304", "--recompute", "full", "--mesh", "m:4"
    flags += "--layout", "heads:m,d_ff:m,vocab:m,residual_length:m", "--precision", "bf16"
    overlapped = check(*flags)
    monkeypatch.setenv("MESHC_CAPABILITIES", "overlap_percent=0")
    added = overlapped["memory"]["peak"] - check(*flags)["memory"]["peak"]
    assert added <= overlapped["overlap_budget"] < 64 * 1024 * 50304 // 4 * 2


def test_deferred_weight_gradients_shorten_the_bubble(monkeypatch):
    flags = *GPT_22B, "--mesh", "stage:16", "--layout", "layers:stage", "--microbatches", 16
    deferring = check(*flags, *ON_H100)["estimate"]
    monkeypatch.setenv("MESHC_CAPABILITIES", "overlap_percent=0")
    assert deferring["bubble_seconds"] < 0.8 * check(*flags, *ON_H100)["estimate"]["bubble_seconds"]


def test_the_last_stage_gets_fewer_layers_and_skips_the_rest():
    def seconds(layers):
        flags = "--set", f"layers={layers}", "--mesh", "stage:4", "--layout", "layers:stage"
        return check("gpt2", *flags, "--microbatches", 4, *ON_H100)["estimate"]["step_seconds"]

    assert seconds(13) < seconds(15) < seconds(16)
