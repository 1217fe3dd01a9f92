"""How `--mesh`, `--layout`, `--devices` and the model's own lines give the mesh."""

import pytest
from support.commands import check
from support.paths import TWO_LAYER
from support.reports import SMALL_GPT2, apply_fixes, fixes, refusal, sole


@pytest.mark.parametrize(
    ("options", "mesh"),
    [
        ("", []),
        ("--devices 1", []),
        ("--devices 8", [("batch", 8)]),
        ("--devices 8 --model-parallelism 2", [("batch", 4), ("model", 2)]),
        ("--devices 4 --model-parallelism 4", [("model", 4)]),
        ("--mesh model:2 --devices 4", [("batch", 4)]),
        ("--devices 4 --mesh model:2", [("model", 2)]),
        ("--devices 4 --mesh=", []),
        ("--mesh batch:2 --mesh model:2;batch:4", [("model", 2), ("batch", 4)]),
    ],
)
def test_the_mesh(options, mesh):
    assert list(check(*SMALL_GPT2, *options.split())["mesh"].items()) == mesh


@pytest.mark.parametrize("parallelism", [3, 16])
def test_model_parallelism_must_divide_the_devices(parallelism):
    command = *SMALL_GPT2, "--devices", 8, "--model-parallelism", parallelism
    report = check(*command, status=1)
    error = sole(report, "model-parallelism")
    assert f"{parallelism} does not divide 8" in error["message"]
    assert "--model-parallelism 4" in fixes(error)
    assert apply_fixes(report, *command)


def test_the_device_count_comes_from_the_models_own_mesh():
    report = check(TWO_LAYER, "--strict")
    assert report["mesh"] == {"rows": 2, "cols": 2}
    assert report["layout"] == "batch:rows,hidden:cols"


def test_a_new_mesh_keeps_the_models_rules():
    report = check(TWO_LAYER, "--mesh", "first:4,cols:8", "--strict")
    assert report["layout"] == "batch:first,hidden:cols"


def test_the_empty_mesh_is_one_device():
    report = check(TWO_LAYER, "--mesh", "")
    assert (report["mesh"], report["layout"], report["collectives"]) == ({}, "", [])


def test_a_rule_for_length_also_splits_the_residual_stream():
    options = *SMALL_GPT2, "--mesh", "x:2", "--layout"
    implied = check(*options, "length:x")
    spelled = check(*options, "length:x,residual_length:x")
    assert implied["memory"] == spelled["memory"]
    assert implied["collectives"] == spelled["collectives"]


@pytest.mark.parametrize(("option", "text"), [("--mesh", "batch=4"), ("--layout", "batch")])
def test_a_bad_string_names_its_option(option, text):
    error = refusal("syntax", *SMALL_GPT2, option, text)
    assert option in error["message"]
    assert error["excerpt"] == text


def test_a_no_break_space_is_not_part_of_a_name():
    error = refusal("syntax", *SMALL_GPT2, "--mesh", "batch:4,\u00a0model:2")
    assert "no-break" in error["message"]
