"""Mesh TensorFlow's errors, word for word and at the user's line."""

import re

import pytest
from support.commands import check, meshc
from support.reports import (
    SMALL_GPT2,
    apply_fixes,
    assert_at,
    check_entries,
    fixes,
    notes,
    refusal,
    sole,
)

SOURCE = """\
#include <meshc/layers.h>
using namespace meshc;

Tensor first_row(Tensor x, const Dim& dim, Where where = Where::current()) {
  const Caller caller(where);
  return slice_at(x, dim, 0);
}

MESHC_MODEL(faults, Model& m) {
  Dim a = m.dim("a", 4), b = m.dim("b", 6), c = m.dim("c", 10);
  const std::string op = m.choice("op", {"none", "operator", "einsum", "concat", "slice",
                                         "reshape", "linear", "own_layer", "nested"});
  Tensor x = m.input("x", {a, b});
  Tensor w = m.parameter("w", {c}, ones());
  if (op == "operator") x = x * w;
  if (op == "einsum") x = einsum(sum(x, b), w, {a, c});
  if (op == "concat") x = concat({x, x}, a);
  if (op == "slice") x = slice(x, a, 0, 1);
  if (op == "reshape") x = reshape(x, {a, c});
  if (op == "linear") x = linear(m, "dense", x, {b}, {{"out", 3}}, zeros());
  if (op == "own_layer") x = first_row(x, a);
  if (op == "nested") x = cross_entropy(x, cast(w, DType::i32), b);
  m.minimize(sum(x) + sum(w));
}
"""

E4 = "Tensor dimension maps to multiple mesh dimensions "
E5 = "Two Tensor Dimensions may not map to the same Mesh Dimension: layout=LayoutRules"
E6 = "Tensor dimension size not divisible by mesh dimension size: "

# The options, then the code, the message and part of the line that they give.
CASES = {
    "two rules": (
        {"mesh": "x:2,y:2", "layout": "a:x,a:y"},
        "ambiguous-rules",
        E4 + "tensor_dimension=Dimension(name='a', size=4) mesh_shape=Shape[x=2, y=2] "
        "layout={('a', 'x'), ('a', 'y')}",
        "m.input",
    ),
    "one tensor": (
        {"mesh": "x:2", "layout": "a:x,b:x"},
        "shared-mesh-dimension",
        E5 + "{('a', 'x'), ('b', 'x')} tensor_shape=Shape[a=4, b=6] mesh_shape=Shape[x=2] ",
        "m.input",
    ),
    "a mesh dimension of size 1": (
        {"mesh": "x:1", "layout": "a:x,b:x"},
        "shared-mesh-dimension",
        E5 + "{('a', 'x'), ('b', 'x')} tensor_shape=Shape[a=4, b=6] mesh_shape=Shape[x=1] ",
        "m.input",
    ),
    "an operator": (
        {"set": "op=operator", "mesh": "x:2", "layout": "a:x,c:x"},
        "shared-mesh-dimension",
        E5 + "{('a', 'x'), ('c', 'x')} tensor_shape=Shape[a=4, b=6, c=10] mesh_shape=Shape[x=2] ",
        "x * w",
    ),
    "an einsum": (
        {"set": "op=einsum", "mesh": "x:2", "layout": "a:x,c:x"},
        "shared-mesh-dimension",
        E5 + "{('a', 'x'), ('c', 'x')} tensor_shape=Shape[a=4, c=10] mesh_shape=Shape[x=2] ",
        "x = einsum",
    ),
    "a parameter": (
        {"mesh": "x:1,y:4", "layout": "c:y"},
        "not-divisible",
        E6 + "tensor_shape=Shape[c=10] tensor_layout=TensorLayout(1,)",
        "m.parameter",
    ),
    **{
        op: (
            {"set": f"op={op}", "mesh": "x:2", "layout": "a:x"},
            "split-axis",
            f"can't {op} along split axis",
            f"x = {op}",
        )
        for op in ("concat", "slice")
    },
    "reshape": (
        {"set": "op=reshape"},
        "model-error",
        "Cannot reshape Tensor x to shape Shape[a=4, c=10] - sizes differ.",
        "x = reshape",
    ),
    "a library layer": (
        {"set": "op=linear", "mesh": "x:2", "layout": "out:x"},
        "not-divisible",
        E6 + "tensor_shape=Shape[b=6, out=3] tensor_layout=TensorLayout(None, 0)",
        "x = linear",
    ),
    "the user's own layer": (
        {"set": "op=own_layer", "mesh": "x:2", "layout": "a:x"},
        "split-axis",
        "can't slice along split axis",
        "x = first_row",
    ),
    "an op inside a layer": (
        {"set": "op=nested", "mesh": "x:2", "layout": "b:x,c:x"},
        "shared-mesh-dimension",
        E5 + "{('b', 'x'), ('c', 'x')} tensor_shape=Shape[b=6, c=10] mesh_shape=Shape[x=2] ",
        "x = cross_entropy",
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("layout_errors") / "faults.cc"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def reports(model):
    return check_entries(model, {name: case[0] for name, case in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_message_and_line(model, reports, name):
    _, code, message, line = CASES[name]
    error = sole(reports[name], code)
    assert error["message"] == message
    assert_at(error, model, line)
    assert bool(error["fixes"]) == (code != "model-error")


def test_a_note_leads_into_the_layer(model, reports):
    assert "models/layers.cc:" in notes(reports["a library layer"]["diagnostics"][0])
    assert f"{model}:6" in notes(reports["the user's own layer"]["diagnostics"][0])


def test_text_has_the_place_the_line_and_a_caret(model):
    result = meshc("check", model.name, "--mesh=x:4", "--layout=c:x", status=1, cwd=model.parent)
    head, excerpt, caret, *rest = result.stderr.splitlines()
    column = int(re.fullmatch(rf"faults\.cc:14:(\d+): error\[not-divisible\]: {E6}.*", head)[1])
    line = SOURCE.splitlines()[13]
    assert excerpt == f"   14 | {line}"
    assert caret == "      | " + "^".rjust(column)
    assert line.index("m.parameter") < column <= len(line)
    assert {each.split(":")[0] for each in rest} == {"  note", "  fix"}
    assert result.stdout == ""


def test_one_cause_is_one_error_however_many_tensors_have_it():
    error = refusal("not-divisible", *SMALL_GPT2, "--mesh", "x:3", "--layout", "d_model:x")
    assert "the parameter 'transformer.wte.weight'" in notes(error)
    assert int(re.search(r"(\d+) other tensors have the same fault", notes(error))[1]) > 10


def test_a_dimension_that_must_stay_whole_is_not_also_indivisible():
    error = refusal("split-axis", *SMALL_GPT2, "--mesh", "x:2", "--layout", "qkv:x")
    assert error["message"] == "can't slice along split axis"


def test_two_rules_can_be_joined():
    command = *SMALL_GPT2, "--mesh", "x:2,y:2", "--layout", "batch:x,batch:y"
    report = check(*command, status=1)
    assert "--layout batch:x+y" in fixes(sole(report, "ambiguous-rules"))
    assert apply_fixes(report, *command)


def test_a_rule_for_layers_is_never_ignored():
    command = "gpt2", "--set", "layers=32", "--mesh", "x:16,y:32", "--layout", "layers:x,d_ff:y"
    sends = [call for call in check(*command)["collectives"] if call["kind"] == "send"]
    assert [call["axes"] for call in sends] == [["x"]]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            ("--set", "foo=1,bar=2,batch=3", "--mesh", "batch:2"),
            ["unknown-name", "unknown-name", "not-divisible"],
        ),
        (("--mesh", "a:", "--layout", "b"), ["syntax", "syntax"]),
    ],
)
def test_a_fault_in_one_option_hides_no_other(flags, expected):
    report = check("gpt2", *flags, status=1)
    assert [diagnostic["code"] for diagnostic in report["diagnostics"]] == expected
