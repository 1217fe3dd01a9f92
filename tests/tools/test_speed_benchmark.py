"""tools/bench/speed counts arithmetic and derives its tables correctly. Nothing here is timed."""

import json
import sys
from dataclasses import asdict, replace

import pytest
from support.commands import run
from support.paths import MESHC, ROOT

sys.path.append(str(ROOT / "tools/bench"))
from training_speed.contenders import Server, Tools
from training_speed.results import Race, Results, Timing
from training_speed.sections import take_turns
from training_speed.tables import report
from training_speed.workloads import WORKLOADS

SPEED = ROOT / "tools/bench/speed"
# Each matrix's parameters with the tokens that it multiplies; then the scores x d_model.
COUNTS = {
    "gpt2-mini": ([(3_145_728 + 8192 * 256, 2048)], 8 * 4 * 256 * 256 // 2 * 256),
    "gpt2-124m": ([(84_934_656 + 50304 * 768, 512)], 4 * 12 * 128 * 128 // 2 * 768),
    "bert-base": (
        [(84_934_656, 1024), (768 * 768 + 30522 * 768, 160), (768 * 768 + 768 * 2, 8)],
        8 * 12 * 128 * 128 * 768,
    ),
    # The decoder's 3,145,728 parameters for keys and values multiply the source.
    "t5-small": (
        [(18_874_368 + 3_145_728, 1024), (22_020_096 + 32128 * 512, 256)],
        8 * 6 * (128 * 128 + 32 * 32 // 2 + 32 * 128) * 512,
    ),
    "next-item": ([(98_304 + 3788 * 64, 4096)], 128 * 2 * 32 * 32 // 2 * 64),
    # All its parameters but the 61 norms'.
    "llama-135m": ([(134_515_008 - 61 * 576, 512)], 4 * 30 * 128 * 128 // 2 * 576),
    "lstm": ([(2 * 2 * 2048 * 512 + 256 * 512, 4096)], 0),
    # The stem, each stage's filters at its size, and the classifier.
    "resnet-18": (
        [
            *[(9408, 16 * 112**2), (147_456, 16 * 56**2), (524_288, 16 * 28**2)],
            *[(2_097_152, 16 * 14**2), (8_388_608, 16 * 7**2), (512_000, 16)],
        ],
        0,
    ),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_flops(name):
    matrices, scores = COUNTS[name]
    assert WORKLOADS[name].flops() == sum(6 * size * rows for size, rows in matrices) + 12 * scores


def test_a_size_changes_only_the_models_that_have_it():
    changes = {"d_model": 32, "target_length": 4}
    assert "target_length" not in WORKLOADS["bert-base"].resized(changes).settings()
    assert "target_length=4,d_kv=4,d_ff=128" in WORKLOADS["t5-small"].resized(changes).settings()


@pytest.mark.parametrize(
    ("name", "count"), [("llama-135m", 134_515_008), ("lstm", 4_464_896), ("resnet-18", 11_689_512)]
)
def test_a_workload_has_as_many_parameters_as_in_pytorch(name, count, tmp_path):
    assert Tools(MESHC, tmp_path, tmp_path).parameters(WORKLOADS[name]) == count


def test_meshc_builds_in_the_precision_of_the_workload(tmp_path):
    meshc = tmp_path / "meshc"
    meshc.write_text('#!/bin/sh\necho "$@" > "$0.arguments"\n')
    meshc.chmod(0o755)
    workload = replace(WORKLOADS["gpt2-mini"], precision="bf16")
    Tools(meshc, tmp_path, tmp_path).build(workload, "", tmp_path / "train")
    assert "--precision bf16" in (tmp_path / "meshc.arguments").read_text()


def timing(*turns: list[float], mib: int = 100) -> Timing:
    return Timing(
        turns=list(turns), peak_bytes=mib << 20, first_step_starts=[0.5], first_step_ends=[3]
    )


@pytest.fixture
def results():
    products = {"a": timing([0.01, 0.5], [0.04], [0.05]), "b": timing([0.5], [0.02], [0.5])}
    first = {"meshc": timing([1, 9], [1]), "P": timing([2], mib=400), "Q": timing([3], mib=200)}
    second = {"meshc": timing([0.5]), "P": Timing(failure="signal 9"), "Q": timing([4])}
    meshes = {"One": timing([9]), "Two": timing([5]), "Ranks": Timing(failure="no mpirun")}
    sections = {
        "steps": [Race("A", "", 80 * 10**9, first, products), Race("B", "", 10**9, second)],
        "scaling": [Race("A", "", 0, meshes)],
        "build": [Race("A", "", 0, {"few": timing([4]), "many": timing([5])})],
    }
    return Results("CPU", cores=2, rounds=3, product_size=1000, precision="bf16", sections=sections)


@pytest.mark.parametrize(
    "line",
    [
        "| bf16 | A | B |",
        "| meshc | 1.00 s | 500 ms |",
        "| P | 2.00 s | failed |",
        "| meshc's speed over the best peer's | 2.00 | 8.00 |",
        "In geometric mean, meshc is 4.00 times as fast as the best peer.",
        "| meshc | 80 (80%) | 2 (-) |",
        "| Large product | 100 | - |",
        "| meshc over the leanest peer | 0.50 | 1.00 |",
        "| Q | 0.50 / 3.00 | 0.50 / 3.00 |",
        "| Two, of twice one's speed | 90% |",
        "| Ranks, of twice one's speed | - |",
        "| Ratio | 1.25 |",
        "P failed on B: signal 9",
    ],
)
def test_the_tables(results, line):
    assert line in report(results).splitlines()


def test_there_is_no_mean_unless_every_workload_has_a_ratio(results):
    results.sections["steps"][1].timings["meshc"].failure = "status 1"
    assert "geometric mean" not in report(results)


def test_saved_results_print_the_same_and_their_failures_set_the_status(results, tmp_path):
    saved = tmp_path / "speed.json"
    saved.write_text(json.dumps(asdict(results)))
    assert run(SPEED, "--from-json", saved, status=1).stdout == report(results) + "\n"
    saved.write_text("[]")
    assert "is not what --json writes" in run(SPEED, "--from-json", saved, status=1).stderr


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 'OSError: full' >&2; exit 3", "status 3: OSError: full"),
        ("""echo '{"version": "", "parameters": 6}'; cat""", "it has 6 parameters, not 7"),
    ],
)
def test_a_peer_that_fails_is_reported(script, reason, tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    peer = Server(Tools(tmp_path, python, tmp_path), "any", [], steps=1, parameters=7)
    assert take_turns("A", {"P": peer}, rounds=1)["P"].failure == reason
