"""The cost model, on hardware so simple that its times can be worked out by hand."""

import runpy
import statistics
import tomllib

import pytest
from support.commands import check, meshc
from support.paths import MESHC, ROOT, TWO_LAYER

SMALL = "gpt2", "--set", "layers=8,d_model=64,heads=4,vocab=64,length=32,batch=16"
# Everything is free, until a test gives one thing a price.
FREE = {
    **dict.fromkeys(("product_flops", "product_bandwidth", "bandwidth", "operation_rate"), 1e24),
    **dict.fromkeys(("node_bandwidth", "network_bandwidth"), 1e24),
    **dict.fromkeys(("launch", "node_latency", "network_latency"), 0),
    "tile": 1,
    "attention_share": 1,
}


@pytest.fixture
def estimate(tmp_path):
    def on_hardware(*flags, **prices):
        path = tmp_path / "hardware.toml"
        lines = [f"{key} = {value}" for key, value in (FREE | prices).items()]
        path.write_text("\n".join(['base = "a100"', *lines]))
        return check(*flags, "--hardware", path)["estimate"]

    return on_hardware


def test_products_take_their_flops(estimate):
    # The input needs no gradient, so there are five products, where the convention counts six.
    found = estimate(TWO_LAYER, "--mesh=", product_flops=1e6, peak_flops=1e6)
    assert found["step_seconds"] == pytest.approx(5 * 2 * 64 * 32 * 128 / 1e6)
    assert found["mfu"] == pytest.approx(6 / 5)


def test_a_ring_sends_twice_what_a_device_lacks(estimate):
    flags = *SMALL, "--devices", 4
    sent = sum(call["bytes"] * call["count"] for call in check(*flags)["collectives"])
    assert estimate(*flags, node_bandwidth=1e6)["step_seconds"] == pytest.approx(1.5 * sent / 1e6)


def test_only_what_crosses_nodes_pays_for_the_network(estimate):
    def seconds(mesh):
        flags = *SMALL, "--mesh", mesh, "--layout", "heads:model,d_ff:model"
        return estimate(*flags, node_devices=4, network_bandwidth=1e6)["step_seconds"]

    assert seconds("idle:4,model:4") < 1e-9 < 1 < seconds("model:4,idle:4")


def test_gradients_travel_behind_computing_but_not_between_threads(estimate):
    flags = "gpt2", "--devices", 2
    alone = estimate(*flags, node_bandwidth=1e9)["step_seconds"]
    on_gpus = estimate(*flags, node_bandwidth=1e9, product_flops=1e11)
    on_threads = estimate(*flags, node_bandwidth=1e9, product_flops=2e11, cores=2)
    # An exchange slows the kernels beside it.
    assert 0 < on_gpus["compute_seconds"] - on_threads["compute_seconds"] < alone / 4
    assert on_threads["communication_seconds"] == pytest.approx(alone)
    assert on_gpus["communication_seconds"] < alone / 2


@pytest.mark.parametrize(("microbatches", "interleave"), [(4, 1), (16, 1), (8, 2)])
def test_the_bubble_is_the_textbooks(estimate, microbatches, interleave, monkeypatch):
    # The textbook defers no gradient.
    monkeypatch.setenv("MESHC_CAPABILITIES", "overlap_percent=0")
    flags = "--mesh", "stage:4", "--layout", "layers:stage", "--set", "vocab=2,d_model=256"
    more = "--microbatches", microbatches, "--interleave", interleave
    found = estimate(*SMALL, *flags, *more, product_flops=1e9)
    expected = 3 / (microbatches * interleave + 3)
    assert found["bubble_seconds"] / found["step_seconds"] == pytest.approx(expected, rel=0.05)


def test_a_head_size_that_tensor_cores_do_not_take_is_slower():
    def seconds(depth):
        sizes = f"layers=2,length=4096,d_kv={depth}"
        flags = "--set", sizes, "--precision", "bf16", "--target", "cuda", "--hardware", "h100"
        return check("gpt2", *flags)["estimate"]["step_seconds"]

    assert seconds(64) < seconds(80) < seconds(72)


def test_a100s_are_near_megatrons_published_runs():
    bench = runpy.run_path(ROOT / "tools/bench/megatron_runs.py")
    runs = bench["FITTED"] + bench["HELD_OUT"]
    errors = [abs(bench["estimate"](MESHC, run) / run.seconds - 1) for run in runs]
    assert statistics.median(errors) < 0.10
    assert max(errors) < 0.25


def test_an_estimate_is_marked_and_changes_nothing_else():
    plain, estimated = check(*SMALL), check(*SMALL, "--hardware", "H100")
    assert estimated.pop("estimate")["step_seconds"] > 0
    assert estimated == plain
    text = meshc("check", *SMALL, "--hardware", "h100").stdout
    assert "estimated for h100, not measured" in text
    assert "add --target cuda" in text


def test_a_hardware_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "mine.toml"
    clean = (ROOT / "tools/hardware/a100.toml").read_text()
    path.write_bytes(b"\xef\xbb\xbf" + clean.replace("\n", " \r\n\r\n").encode())
    mine, built_in = (check(*SMALL, "--hardware", each)["estimate"] for each in (path, "a100"))
    assert mine["step_seconds"] == built_in["step_seconds"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "a100"\nbandwith = 1e12', "unknown key 'bandwith'"),
        ('base = "a100"\nmemory = "80GiB"', "'memory' must be a number"),
        ('base = "a100"\nbandwidth = 0', "'bandwidth' must be a number"),
        ('base = "a100"\nlaunch = nan', "'launch' must be a number"),
        ('base = "a100"\nnode_devices = 2.5', "'node_devices' must be a whole number"),
        ('base = "v100"', "'base' must be one of"),
        ('target = "cuda"', "'memory' is missing"),
        ("memory = ", "not valid TOML"),
    ],
)
def test_a_bad_hardware_file_is_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    [error] = check(*SMALL, "--hardware", tmp_path / "bad.toml", status=1)["diagnostics"]
    assert error["code"] == "hardware"
    assert message in error["message"]


def test_calibration_writes_a_file_that_check_takes(tmp_path):
    path = tmp_path / "machine.toml"
    meshc("calibrate", "-o", path)
    measured = tomllib.loads(path.read_text())
    usual = tomllib.loads((ROOT / "tools/hardware/cpu.toml").read_text())
    assert measured.keys() == usual.keys()
    for key in ("product_flops", "bandwidth", "attention_share", "node_bandwidth"):
        assert measured[key] != usual[key]
    assert check(*SMALL, "--hardware", path)["estimate"]["step_seconds"] > 0


@pytest.mark.parametrize(
    ("output", "reason"),
    [("base.toml", "it is an input"), (".", "holds the input"), ("absent/x", "cannot write in")],
)
def test_calibration_refuses_a_bad_output_before_it_measures(tmp_path, output, reason):
    base = tmp_path / "base.toml"
    base.write_text('base = "cpu"')
    result = meshc("calibrate", "--hardware", base, "-o", tmp_path / output, status=1)
    assert reason in result.stderr
    assert base.read_text() == 'base = "cpu"'
