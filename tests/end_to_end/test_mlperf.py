"""The example's launch script keeps the published job's rates and evaluations, and logs them."""

import os
import sys

import numpy as np
import pytest
from mlperf_logging.compliance_checker.mlp_parser import parse_file
from support.commands import build, run, write_model
from support.evaluation import evaluations
from support.launchers import MPIRUN
from support.paths import ROOT
from support.training import read_metrics, write_tensors, write_weights

# Adam raises w by the rate in each step, and with it the accuracy.
STAND_IN = """
  Dim batch = m.dim("batch", 16384);
  Tensor y = m.input("x", {batch}) * m.parameter("w", {}, zeros());
  m.minimize(-mean(y));
  m.metric("masked_lm_accuracy", mean(y), Better::higher);
  m.layout("batch:batch");
"""
PUBLISHED_EVALUATIONS = [20, 40, 60, 80, 100, 120, 139, 159, 179]


def published_rate(step):
    """But for step 66, with which the published job leaves the warm-up one step sooner."""
    peak, end = 0.00039299421615882676, 4.94549100544884e-05
    if step + 16 <= 82:
        return peak * (step + 16) / 82
    return end + (peak - end) * (1 - min((step - 82) / (179 - 82), 1))


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlperf")
    return build(write_model(folder / "stand_in.cc", STAND_IN), folder / "train", "--devices", 2)


def launch(executable, folder, accuracy):
    srun = folder / "srun"
    srun.write_text(f'#!/bin/sh\nexec {" ".join(MPIRUN)} -np 2 "$@"\n')
    srun.chmod(0o755)
    weights = write_weights(folder / "weights", {"w": np.float32(accuracy)})
    data = write_tensors(folder / "x.safetensors", {"x": np.ones(10000, np.float32)})
    variables = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    script = ROOT / "models/examples/mlperf_bert.sh"
    result = run(script, executable, weights, data, data, cwd=folder, env=variables)
    (folder / "log").write_text(result.stdout)
    lines, failures = parse_file(str(folder / "log"), "2.0.0")
    assert not failures
    return {
        key: [line.value for line in lines if line.key == key] for key in {x.key for x in lines}
    }


def test_it_stops_at_the_target(executable, tmp_path):
    log = launch(executable, tmp_path, 0.72 - sum(map(published_rate, range(1, 170))))
    scores = evaluations(tmp_path / "metrics.jsonl")
    assert list(scores) == PUBLISHED_EVALUATIONS
    logged = [(line["metadata"]["epoch_num"], line["value"]) for line in log["eval_accuracy"]]
    assert logged == [(step * 16384, own["masked_lm_accuracy"]) for step, own in scores.items()]
    assert [line["metadata"]["status"] for line in log["run_stop"]] == ["success"]
    for key, value in [
        ("global_batch_size", 16384),
        ("start_warmup_step", -16),
        ("train_samples", 2932736),
        ("eval_samples", 10000),
    ]:
        assert [line["value"] for line in log[key]] == [value]


def test_a_loss_is_not_logged_as_an_accuracy(executable, tmp_path):
    weights = write_weights(tmp_path / "weights", {"w": np.float32(0.5)})
    data = write_tensors(tmp_path / "x.safetensors", {"x": np.ones(8, np.float32)})
    flags = ("--init", weights, "--eval-data", data, "--steps", 0, "--stop-at", "loss=0")
    (tmp_path / "log").write_text(run(executable, *flags, "--mllog").stdout)
    logged = {line.key: line.value["value"] for line in parse_file(tmp_path / "log", "2.0.0")[0]}
    assert (logged["eval_loss"], logged["eval_accuracy"]) == (-0.5, 0.5)


def test_the_compliance_checker_accepts_a_run_of_bert(tmp_path):
    sizes = "layers=1,d_model=8,heads=1,vocab=16,length=8,batch=4"
    bert = build("bert", tmp_path / "train", "--set", sizes, "--optimizer", "lamb")
    flags = "--data", "synthetic", "--eval-data", "synthetic", "--steps", 4, "--eval-every", 2
    log = run(bert, *flags, "--mllog", "--submission", "org=a=b").stdout
    assert '"key": "submission_org", "value": "a=b"' in log
    checker = sys.executable, "-m", "mlperf_logging.compliance_checker", "--ruleset", "2.0.0", "log"
    (tmp_path / "log").write_text(log)
    run(*checker, cwd=tmp_path)
    (tmp_path / "log").write_text(log.replace('"open"', '"closed"'))
    run(*checker, cwd=tmp_path, status=1)


def test_it_follows_the_published_rates_and_gives_up(executable, tmp_path):
    log = launch(executable, tmp_path, 0)
    rates = [line["lr"] for line in read_metrics(tmp_path / "metrics.jsonl") if "lr" in line]
    assert rates == pytest.approx([published_rate(step) for step in range(1, 300)], rel=1e-12)
    assert [line["metadata"]["status"] for line in log["run_stop"]] == ["aborted"]
