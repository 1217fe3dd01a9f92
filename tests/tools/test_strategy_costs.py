"""What microbatches, ZeRO, pipelines and recomputation cost, by `meshc check`."""

import pytest
from support.commands import check

GIB = 2**30
TENSOR = "batch:batch,d_ff:model,heads:model,vocab:model"
MEGATRON = "--layout", f"{TENSOR},residual_length:model,layers:stage"
ON_GPU = "--precision", "bf16", "--target", "cuda"
WIDTH, LAYERS, VOCAB, LENGTH = 1024, 24, 51200, 1024
MEDIUM = "gpt2", "--set", f"d_model={WIDTH},heads=16,layers={LAYERS},vocab={VOCAB},length={LENGTH}"
UNSTACKED = (VOCAB + LENGTH + 2) * WIDTH


def state(report) -> int:
    return sum(report["memory"][kind] for kind in ("parameters", "gradients", "optimizer"))


def traffic(report, axis) -> int:
    return sum(c["bytes"] * c["count"] for c in report["collectives"] if axis in c["axes"])


@pytest.mark.parametrize(("devices", "microbatches"), [(2, 4), (8, 1), (12, 2)])
@pytest.mark.parametrize("zero", [0, 1, 3])
def test_bytes_per_parameter_are_megatrons(zero, devices, microbatches):
    flags = "--devices", devices, "--zero", zero, "--microbatches", microbatches
    report = check(*MEDIUM, *ON_GPU, *flags, "--set", f"batch={4 * devices}")
    # Without microbatches, no whole gradient has to wait for its reduce-scatter.
    first_stage = 6 + 12 / devices if microbatches > 1 else 2 + 16 / devices
    allowed = report["parameters"] * {0: 18, 1: first_stage, 3: 18 / devices}[zero]
    if zero == 3:
        two_layers = 2 * (report["parameters"] - UNSTACKED) / LAYERS
        allowed += 2 * (two_layers + UNSTACKED)
    assert 0.98 * allowed <= state(report) <= 1.01 * allowed


def test_zero_2_shards_the_gradients_of_microbatches():
    flags = *MEDIUM, "--devices", 4, "--microbatches", 2
    first, second = (check(*flags, "--zero", zero)["memory"]["gradients"] for zero in (1, 2))
    assert second == pytest.approx(first / 4, rel=0.01)


@pytest.mark.parametrize("zero", [1, 3])
def test_padded_shards_do_not_gather_what_tensor_parallelism_split(zero):
    def report_of(replicas):
        flags = "--mesh", f"batch:{replicas},model:8", "--layout", TENSOR, "--zero", zero
        return check(*MEDIUM, *ON_GPU, *flags, "--set", f"batch={replicas}")

    # Three replicas divide no dimension of the weights, and four divide all.
    padded, even = report_of(3), report_of(4)
    assert traffic(padded, "model") < 1.05 * traffic(even, "model")


# Korthikanti et al., "Reducing Activation Recomputation in Large Transformer Models" (2022): state
# and activations in GiB, with sequence parallelism and selective recomputation.
@pytest.mark.parametrize(
    ("sizes", "stages", "interleave", "microbatches", "published"),
    [
        ("heads=64,d_model=6144,layers=48,batch=4", 1, 1, 1, 45.5625 + 9.5625),
        ("heads=96,d_model=12288,layers=96,batch=64", 8, 3, 64, 45.5625 + 12.3515625),
        ("heads=128,d_model=20480,layers=105,batch=280", 35, 3, 280, 31.640625 + 23.076171875),
        ("heads=160,d_model=25600,layers=128,batch=512", 64, 1, 512, 32.958984375 + 26.5625),
    ],
    ids=["22B", "175B", "530B", "1T"],
)
def test_peak_is_near_the_published_one(sizes, stages, interleave, microbatches, published):
    report = check(
        *("gpt2", "--set", f"vocab=51200,length=2048,{sizes}", *ON_GPU, *MEGATRON),
        *("--mesh", f"stage:{stages},batch:1,model:8", "--recompute", "selective"),
        *("--interleave", interleave, "--microbatches", microbatches),
    )
    assert report["memory"]["peak"] <= 1.1 * published * GIB


@pytest.mark.parametrize("model", ["gpt2", "bert", "t5"])
@pytest.mark.parametrize("zero", [0, 1])
def test_gradients_travel_once_however_many_microbatches(model, zero):
    def sent(microbatches):
        flags = "--set", f"batch={2 * microbatches}", "--microbatches", microbatches
        return traffic(check(model, "--devices", 2, "--zero", zero, *flags), "batch")

    assert sent(2) == sent(16) <= 1.001 * sent(1)


@pytest.mark.parametrize(("stages", "interleave"), [(1, 1), (4, 1), (4, 3)])
def test_peak_does_not_grow_with_the_microbatches(stages, interleave):
    def beside_inputs(microbatches):
        flags = "--mesh", f"stage:{stages}", "--layout", "layers:stage", "--interleave", interleave
        more = "--set", f"batch={microbatches}", "--microbatches", microbatches
        return check(*MEDIUM, *flags, *more)["memory"]["peak"] - 2 * 4 * microbatches * LENGTH

    # With so many, the bubble may be too small to repay the memory for deferred gradients.
    assert beside_inputs(64) <= beside_inputs(16)


def test_each_kind_of_recomputation_keeps_less():
    none, selective, full = (
        check(*MEDIUM, *ON_GPU, "--recompute", kind, "--set", "vocab=64")["memory"]["activations"]
        / (LAYERS * 8 * LENGTH * WIDTH)
        for kind in ("none", "selective", "full")
    )
    # Bytes for each token, layer and feature; the layer at work adds to them.
    assert 34 <= none <= 38
    assert 22 <= selective <= 26
    assert 4 <= full <= 8


def test_a_stage_between_others_passes_each_microbatch_both_ways():
    flags = "--mesh", "stage:4", "--layout", "layers:stage", "--microbatches", 8
    calls = check(*MEDIUM, *flags)["collectives"]
    transfers = {c["kind"]: (c["elements"], c["count"]) for c in calls if c["kind"] != "all_reduce"}
    assert transfers == {"send": (LENGTH * WIDTH, 16), "recv": (LENGTH * WIDTH, 16)}


def test_evaluation_takes_one_microbatch_of_a_padded_batch():
    flags = (
        "gpt2",
        "--devices",
        2,
        "--pad",
        "batch",
        "--microbatches",
        32,
        "--set",
        "layers=2,batch=63",
    )
    by_default, two_rows, all_rows = (
        check(*flags, *more)["memory"]["peak"]
        for more in ((), ("--eval-batch", 2), ("--eval-batch", 63))
    )
    assert by_default == two_rows < all_rows


def test_devices_that_hold_the_same_activations_each_send_a_share():
    flags = "--mesh", "stage:2,model:4", "--layout", f"{TENSOR},layers:stage", "--microbatches", 8
    sends = [c["elements"] for c in check(*MEDIUM, *flags)["collectives"] if c["kind"] == "send"]
    assert sends == [LENGTH * WIDTH // 4]
