"""What a valid layout costs, and the limits on it."""

import re

import pytest
from support.commands import check, meshc
from support.reports import SMALL_GPT2, codes, notes, refusal

SPLIT = (*SMALL_GPT2, "--mesh", "batch:2,model:2")


def bytes_sent(report: dict) -> int:
    return sum(call["bytes"] * call["count"] for call in report["collectives"])


def test_gpt2_on_one_device():
    report = check("gpt2")
    assert report["parameters"] == 124_439_808
    assert report["collectives"] == []
    memory = report["memory"]
    assert memory["parameters"] == pytest.approx(4 * report["parameters"], rel=1e-4)
    assert memory["optimizer"] == 2 * memory["parameters"]
    kinds = [size for kind, size in memory.items() if kind != "peak"]
    assert max(kinds) < memory["peak"] <= sum(kinds)


def test_sgd_keeps_no_state():
    assert check(*SMALL_GPT2, "--optimizer", "sgd")["memory"]["optimizer"] == 0


def test_data_parallelism_reduces_each_gradient_once():
    report = check(*SMALL_GPT2, "--mesh", "batch:4")
    assert {(call["kind"], *call["axes"]) for call in report["collectives"]} == {
        ("all_reduce", "batch")
    }
    scalars = bytes_sent(report) // 4 - report["parameters"]
    assert 0 <= scalars <= 4


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_tensor_parallelism_reduces_four_activations_a_layer(dropout):
    options = "--set", f"dropout={dropout}", "--mesh", "x:2", "--layout", "heads:x,d_ff:x"
    calls = check(*SMALL_GPT2, *options)["collectives"]
    large = [(call["elements"], call["count"]) for call in calls if call["elements"] > 1]
    assert large == [(8 * 16 * 32, 4 * 2)]


def cuda_reserve(*command) -> float:
    """In GiB."""
    program = meshc("build", *command, "--target", "cuda", "--emit", "generate").stdout
    arena = int(re.search(r"arena_bytes = (\d+)", program)[1])
    return (check(*command, "--target", "cuda")["memory"]["peak"] - arena) / 2**30


def test_cuda_reserves_for_its_context_and_each_communicator():
    groups = {tuple(call["axes"]) for call in check(*SPLIT)["collectives"]}
    assert cuda_reserve(*SMALL_GPT2) == 1
    assert cuda_reserve(*SPLIT) == 1 + 1.25 * len(groups)


@pytest.mark.parametrize(
    ("flags", "peers"),
    [
        ("--set experts=16,batch=16 --mesh batch:4", 3),
        ("--set experts=16,batch=16 --mesh batch:16", 7),
        ("--set experts=16,batch=16 --mesh batch:2,idle:8", 0),
        ("--set layers=4 --mesh stage:4 --layout layers:stage", 2),
        ("--mesh stage:2 --layout layers:stage", 1),
    ],
)
def test_cuda_reserves_for_each_gpu_of_its_node_that_it_sends_to(flags, peers):
    assert cuda_reserve(*SMALL_GPT2, *flags.split()) == 1 + 1.25 + 0.5 * peers


def test_the_table():
    result = meshc("check", *SPLIT, "--target", "cuda", "--arch", "sm_80")
    for row in (
        r"target +cuda \(sm_80\)",
        r"mesh +batch:2,model:2 \(4 devices\)",
        rf"parameters +{check(*SPLIT)['parameters']:,}",
        *(
            rf"  {kind} +[\d.]+ [KMG]?i?B"
            for kind in ("parameters", "gradients", "optimizer", "activations", "peak")
        ),
        r"  batch +all_reduce +\d+ calls .*B",
        r"  model +all_reduce +\d+ calls .*B",
    ):
        assert re.search(f"^{row}$", result.stdout, re.MULTILINE), row
    assert result.stderr == ""


def test_the_limits_are_exact():
    report = check(*SPLIT)
    peak, sent = report["memory"]["peak"], bytes_sent(report)
    assert check(*SPLIT, "--memory-limit", peak, "--communication-limit", sent)["ok"]
    over = check(*SPLIT, "--memory-limit", peak - 1, "--communication-limit", sent - 1, status=1)
    assert codes(over) == ["memory-limit", "communication-limit"]
    assert over["memory"] == report["memory"]


def test_the_memory_limit_names_the_largest_buffers():
    error = refusal("memory-limit", "gpt2", "--set", "batch=1,length=8", "--memory-limit", "1GiB")
    assert "over the limit of 1.00 GiB (from --memory-limit)" in error["message"]
    assert "147.24 MiB" in error["notes"][0]
    assert "the parameter 'transformer.wte.weight', Shape[vocab=50257, d_model=768]" in notes(error)


def test_the_communication_limit_names_the_largest_collectives():
    options = "--mesh", "batch:8", "--communication-limit", "100MB"
    error = refusal("communication-limit", "gpt2", *options)
    assert "147.24 MiB: 1 x all_reduce of 147.24 MiB over batch" in error["notes"]


@pytest.mark.parametrize(
    ("limit", "read"),
    [("0", "0 B"), ("1kb", "1000 B"), ("1 KiB", "1.00 KiB"), ("0.0625MiB", "64.00 KiB")],
)
def test_units(limit, read):
    error = refusal("memory-limit", *SMALL_GPT2, "--memory-limit", limit)
    assert f"the limit of {read} " in error["message"]


def test_more_devices_add_no_work_to_a_device():
    def on(replicas):
        sizes = f"layers=96,d_model=12288,heads=96,vocab=50304,length=2048,batch={replicas}"
        return check("gpt2", "--set", sizes, "--devices", 8 * replicas, "--model-parallelism", 8)

    few, many = on(128), on(8192)
    assert few["parameters"] > 174e9
    assert many["memory"] == few["memory"]
    assert many["collectives"] == few["collectives"]
