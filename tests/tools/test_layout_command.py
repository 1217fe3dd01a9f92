"""`meshc layout`, against what the real Mesh TensorFlow gives."""

import json
import math
import re

import pytest
from support.commands import meshc
from support.paths import MESH_TENSORFLOW
from support.reports import codes, notes, sole

CASES = [
    json.loads(line) for line in (MESH_TENSORFLOW / "layout_cases.jsonl").read_text().splitlines()
]
STRINGS = ("mesh", "layout", "shape")
SPACED_COLON = re.compile(r"\s+:\s*|:\s+")


def place(mesh, layout, shape, status=0) -> dict:
    options = "--mesh", mesh, "--layout", layout, "--shape", shape, "--format", "json"
    return json.loads(meshc("layout", *options, status=status).stdout)


def kind_of(case: dict) -> str:
    if case.get("stage") == "parse" and any(SPACED_COLON.search(case[key]) for key in STRINGS):
        return "spaced"
    if case.get("stage") == "parse" or "quirks" in case:
        return "unreadable"
    return "placed" if case["ok"] else "misfit"


def cases(kind: str):
    chosen = [
        pytest.param(case, id=f"line{number}")
        for number, case in enumerate(CASES, start=1)
        if kind_of(case) == kind
    ]
    assert chosen
    return pytest.mark.parametrize("case", chosen)


@cases("placed")
def test_the_slices_are_the_same(case):
    report = place(*(case[key] for key in STRINGS))
    assert report["ok"]
    for key in ("tensor_layout", "slice_shape", "slice_begin"):
        assert key not in case or report[key] == case[key]


@cases("misfit")
def test_the_first_error_is_the_same(case):
    message = place(*(case[key] for key in STRINGS), status=1)["diagnostics"][0]["message"]
    if "error" in case:
        assert message == case["error"]
    else:
        # Python prints a set of several rules in no fixed order.
        assert message.startswith(case["error_prefix"])


@cases("unreadable")
def test_a_bad_string_gets_a_caret(case):
    error = sole(place(*(case[key] for key in STRINGS), status=1), "syntax")
    key = re.match(r"cannot read --(\w+): ", error["message"])[1]
    assert error["excerpt"] == case[key]
    assert 1 <= error["column"] <= len(case[key]) + 1


@cases("spaced")
def test_spaces_around_a_colon_are_accepted(case):
    tidy = place(*(SPACED_COLON.sub(":", case[key]) for key in STRINGS))
    assert place(*(case[key] for key in STRINGS)) == tidy


@pytest.mark.parametrize(
    ("mesh", "at", "reason"),
    [
        ("a:2,b:0", "0", "positive"),
        ("a:2,b:-8", "-8", "positive"),
        ("a:2,b:18446744073709551617", "18446744073709551617", "2^20"),
        ("a:1024,b:1025", "1025", "2^20"),
        ("a:2,b=4", ",b=4", "expected ':'"),
        ("a:2,a:3", "a:3", "twice"),
    ],
)
def test_the_caret_is_under_the_fault(mesh, at, reason):
    result = meshc("layout", "--mesh", mesh, "--shape", "n:4", status=1)
    message, excerpt, caret = result.stderr.splitlines()
    assert reason in message
    assert excerpt.endswith(mesh)
    start = excerpt.rindex(at)
    assert start <= caret.index("^") <= start + (len(at) if "=" in at else 0)
    assert result.stdout == ""


def test_every_misfit_of_a_tensor_is_reported():
    report = place("x:2,y:3", "a:x,a:y,b:x,c:x,d:y", "a:6,b:2,c:2,d:4", status=1)
    assert codes(report) == ["ambiguous-rules", "shared-mesh-dimension", "not-divisible"]
    assert "d has size 4 (from --shape)" in notes(report["diagnostics"][2])


def test_text_lists_each_device():
    result = meshc("layout", "--mesh", "x:2", "--layout", "b:x", "--shape", "a:3,b:8")
    assert result.stdout.splitlines() == [
        "TensorLayout(None, 0)",
        "slice shape [3, 4]",
        "device 0 begins at [0, 0]",
        "device 1 begins at [0, 4]",
    ]


def test_a_dimension_over_two_mesh_dimensions_takes_the_first_as_outermost():
    report = place("x:2,y:3", "a:y+x", "a:6")
    assert report["slice_begin"] == [[0], [2], [4], [1], [3], [5]]


@pytest.mark.parametrize(("sizes", "listed"), [((32, 32), True), ((1025, 1), False)])
def test_slices_are_listed_for_up_to_1024_devices(sizes, listed):
    report = place("x:{},y:{}".format(*sizes), "", "a:1")
    assert len(report.get("slice_begin", [])) == (math.prod(sizes) if listed else 0)
