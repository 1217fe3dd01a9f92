"""tools/bench/overlap counts bytes and derives its table correctly. Nothing here is timed."""

import json
import sys

import pytest
from support.commands import run
from support.paths import MESHC, ROOT

sys.path.append(str(ROOT / "tools/bench"))
from throttled.contenders import STRATEGIES
from throttled.results import Result, bytes_sent_in, on_network, rate_for, report

MODEL = "gpt2", "--set", "layers=2,d_model=256,heads=4,vocab=512,length=64,batch=4", "--mesh", "x:2"


def check(strategy, *flags):
    words = *MODEL, *STRATEGIES[strategy][1].split(), *flags
    return json.loads(run(MESHC, "check", *words, "--format", "json").stdout)


def test_under_data_parallelism_a_rank_sends_four_bytes_for_each_parameter():
    checked = check("data")
    # The rest are a few scalars, such as the loss.
    assert 0 < bytes_sent_in(checked["collectives"]) - 4 * checked["parameters"] < 64


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_estimate_sends_those_bytes_at_the_rate(strategy, tmp_path):
    rate, hardware = 1000.0, tmp_path / "slow.toml"
    hardware.write_text(on_network((ROOT / "tools/hardware/cpu.toml").read_text(), rate))
    checked = check(strategy, "--hardware", hardware)
    sending = bytes_sent_in(checked["collectives"]) / rate
    assert checked["estimate"]["step_seconds"] == pytest.approx(sending, rel=1e-3)


def test_the_table():
    unthrottled = [0.9, 0.4, 0.41]
    rate = rate_for(30e6, unthrottled)
    assert rate == pytest.approx(150e6)
    ours = Result("Ours", 30e6, rate, unthrottled, [0.46, 0.45, 2], 0.495)
    peer = Result("Peer", 10e6, 20e6, [1], [1.6], None)
    assert report("layers=8", [ours, peer]).splitlines()[-2:] == [
        "| Ours | 30.0 | 200 ms | 400 ms | 450 ms | 75% | 495 ms | +10% |",
        "| Peer | 10.0 | 500 ms | 1.00 s | 1.60 s | -20% | - | - |",
    ]
