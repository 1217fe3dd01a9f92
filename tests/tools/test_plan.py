"""`meshc plan`, against `meshc check` and against trying everything."""

import itertools
import json
import runpy

import pytest
from support.commands import build, check, meshc
from support.paths import MESHC, ROOT
from support.training import train

TWO_LAYER = ROOT / "models/examples/two_layer.cc"
SMALL = "gpt2", "--set", "layers=4,d_model=1024,heads=8,vocab=4096,length=256,batch=8"
A100 = "--hardware", "a100"


def plan(*flags, status=0) -> dict:
    return json.loads(meshc("plan", *flags, "--format", "json", status=status).stdout)


def value_of(args, option):
    return args[args.index(option) + 1] if option in args else None


def fastest_of(tmp_path, model, entries, *flags) -> float:
    """By `meshc check`, of those entries that pass it."""
    tables = [{"model": str(model)} | entry for entry in entries]
    lines = [["[[check]]", *(f"{k} = {json.dumps(v)}" for k, v in t.items())] for t in tables]
    (tmp_path / "all.toml").write_text("\n".join(itertools.chain(*lines)))
    reports = check(tmp_path / "all.toml", *flags, status=None)["checks"]
    return min(report["estimate"]["step_seconds"] for report in reports if report["ok"])


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [("batch=8192,io=256,hidden=512", "1GiB"), ("batch=64,io=4096,hidden=8192", "260MiB")],
)
def test_finds_the_best_of_every_layout_of_a_users_model(tmp_path, sizes, limit):
    flags = "--set", sizes, *A100, "--memory-limit", limit
    entries = []
    # Any two of the three dimensions meet, so a mesh dimension splits just one.
    for names in itertools.combinations_with_replacement(("batch", "io", "hidden"), 2):
        axes = {
            name: [axis for axis, n in zip("xy", names, strict=True) if n == name] for name in names
        }
        layout = ",".join(f"{name}:{'+'.join(own)}" for name, own in axes.items())
        for zero, microbatches in itertools.product(range(4), (1, 2, 4)):
            entries.append(
                {"mesh": "x:2,y:2", "layout": layout, "zero": zero, "microbatches": microbatches}
            )
    found = plan(TWO_LAYER, "--devices", 4, "--strict", *flags)["plans"][0]["step_seconds"]
    assert found == pytest.approx(fastest_of(tmp_path, TWO_LAYER, entries, *flags), rel=1e-6)


@pytest.mark.parametrize("limit", ["80GiB", "2.78GiB"])
def test_is_no_slower_than_any_usual_layout_of_gpt2(tmp_path, limit):
    flags = *SMALL[1:], *A100, "--target", "cuda", "--memory-limit", limit
    tensor = "heads:x,d_ff:x,vocab:x"
    layouts = [
        "batch:x",
        tensor,
        f"{tensor},residual_length:x",
        "length:x",
        "d_model:x",
        "layers:x",
    ]
    entries = [
        {"mesh": "x:2", "layout": layout, "zero": zero, "microbatches": count, "recompute": kind}
        for layout, count, kind in itertools.product(layouts, (1, 4), ("none", "full"))
        for zero in ((0, 1, 3) if layout == "batch:x" else (0,))
    ]
    found = plan("gpt2", "--devices", 2, *flags)["plans"][0]["step_seconds"]
    assert found <= fastest_of(tmp_path, "gpt2", entries, *flags) * (1 + 1e-6)


@pytest.mark.parametrize("model", ["bert", "t5", "next-item"])
def test_each_plan_passes_check_with_the_same_figures(model):
    flags = model, "--set", "batch=48", "--devices", 12, *A100, "--target", "cuda"
    plans = plan(*flags)["plans"]
    times = [each["step_seconds"] for each in plans]
    assert len(plans) == 3
    assert times == sorted(times)
    for each in plans:
        report = check(*flags, *each["args"])
        assert report["memory"]["peak"] == each["peak"]
        assert report["estimate"]["step_seconds"] == each["step_seconds"]
        assert each["reasons"]


@pytest.mark.parametrize("size", ["145B", "310B"])
def test_beats_a_published_layout(size):
    bench = runpy.run_path(ROOT / "tools/bench/megatron_runs.py")
    run = next(run for run in bench["RUNS_2021"] if run.name.endswith(size))
    best = plan(*run.model(), "--devices", run.gpus, *A100, "--top", 1)["plans"][0]
    assert best["step_seconds"] < bench["estimate"](MESHC, run, "a100")
    assert best["peak"] < 80 * 2**30


@pytest.mark.parametrize(
    "given",
    [
        ("--mesh", "rows:2,cols:2", "--microbatches", "2", "--recompute", "full"),
        ("--devices", "4", "--layout", "batch:a,d_ff:b", "--zero", "3"),
    ],
)
def test_given_options_stay(given):
    for each in plan(*SMALL, *A100, *given)["plans"]:
        for option, value in zip(given[::2], given[1::2], strict=True):
            assert option == "--devices" or value_of(each["args"], option) == value


@pytest.mark.parametrize(
    "given",
    [
        "--devices 4 --interleave 2",
        "--mesh stage:2 --interleave 2",
        "--devices 64 --microbatches 8",
        "--devices 512 --strict",
        "--devices 2 --set layers=2,batch=2,length=64 --zero 1 --strict",
    ],
)
def test_finds_a_plan_where_the_usual_meshes_are_ruled_out(given):
    assert plan("gpt2", *A100, "--top", 1, *given.split())["plans"]


def test_model_parallelism_stays():
    [best] = plan(*SMALL, *A100, "--devices", 8, "--model-parallelism", 2, "--top", 1)["plans"]
    assert value_of(best["args"], "--mesh") == "batch:4,model:2"
    assert "batch:batch" in value_of(best["args"], "--layout").split(",")


def test_the_evaluation_must_fit_too():
    flags = "gpt2", *A100, "--target", "cuda", "--devices", 1, "--eval-batch", 8192
    [error] = plan(*flags, status=1)["diagnostics"]
    assert error["code"] == "memory-limit"


def test_says_how_many_devices_would_do():
    flags = (
        TWO_LAYER,
        "--set",
        "io=4096,hidden=8192",
        "--devices",
        2,
        *A100,
        "--memory-limit",
        "200MiB",
    )
    result = plan(*flags, status=1)
    [error] = result["diagnostics"]
    assert result["plans"] == []
    assert error["code"] == "nothing-fits"
    assert "over the limit of 200.00 MiB" in error["message"]
    # Weights, gradients and two moments take 1 GiB.
    assert "8 devices would do" in error["notes"]
    assert check(*flags, *error["fixes"][0]["args"])["ok"]


def test_options_that_nothing_suits_are_explained():
    errors = plan(TWO_LAYER, "--devices", 2, "--microbatches", 5, status=1)["diagnostics"]
    assert {"microbatches", "nothing-fits"} <= {error["code"] for error in errors}


def test_layout_auto_builds_the_first_plan(tmp_path):
    flags = "--set", "batch=512,io=256,hidden=512", "--devices", 2
    args = plan(TWO_LAYER, *flags)["plans"][0]["args"]
    auto = build(TWO_LAYER, tmp_path / "auto", *flags, "--layout", "auto")
    by_hand = build(TWO_LAYER, tmp_path / "by-hand", *flags, *args)
    assert check(TWO_LAYER, *flags, "--layout", "auto") == check(TWO_LAYER, *flags, *args)
    first, second = (train(each, "--data", "synthetic", "--steps", 2) for each in (auto, by_hand))
    assert first.losses == second.losses
