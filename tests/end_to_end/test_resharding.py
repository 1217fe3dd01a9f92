"""A reshape gives the same entries under any two layouts, by the collectives that it should."""

import itertools
import json
import math
import random
from dataclasses import dataclass

import numpy as np
import pytest
from support.commands import build, check, write_model
from support.compare import assert_report_describes_run, assert_tensors_close
from support.paths import MESH_TENSORFLOW
from support.training import train, write_weights

RECORDED = json.loads((MESH_TENSORFLOW / "collectives.json").read_text())["reshape"]
KINDS = {"allconcat": "all_gather", "alltoall": "all_to_all"}
# meshc has no need of this refusal.
UNSUPPORTED_THERE = "Try first reshaping"


def pairs(text: str) -> list[list[str]]:
    return [item.split(":") for item in text.split(",") if item]


@dataclass
class Reshape:
    """In the syntax of --layout: "a:8,b:12" to "f:96" under "a:x"."""

    source: str
    target: str
    layout: str

    @staticmethod
    def recorded(case):
        return Reshape(case["from_shape"], case["to_shape"], case["layout"])


def sizes(shape: str) -> list[int]:
    return [int(size) for _, size in pairs(shape)]


def cpp_shape(shape: str, prefix="") -> str:
    return "Shape{" + ", ".join(f'Dim{{"{prefix}{n}", {size}}}' for n, size in pairs(shape)) + "}"


def assert_entries_arrive(folder, mesh: str, cases: list[Reshape]):
    """In sum(reshape(x) * y), each factor is the other's gradient, having crossed the mesh."""
    lines, rules, weights, expected = ["Tensor loss = constant(0);"], [], {}, {}
    for i, case in enumerate(cases):
        x, y = (
            f'm.parameter("{name}{i}", {cpp_shape(shape, f"case{i}_")}, zeros())'
            for name, shape in (("x", case.source), ("y", case.target))
        )
        lines.append(f"loss += sum(reshape({x}, {cpp_shape(case.target, f'case{i}_')}) * {y});")
        rules += [f"case{i}_{dim}:{axes}" for dim, axes in pairs(case.layout)]
        entries = np.arange(math.prod(sizes(case.source)), dtype=np.float32)
        for own, other, shape, other_shape, values in (
            ("x", "y", case.source, case.target, entries + 1),
            ("y", "x", case.target, case.source, entries + 1000),
        ):
            weights[f"{own}{i}"] = values.reshape(sizes(shape))
            expected[f"{other}{i}"] = values.reshape(sizes(other_shape))
    model = write_model(folder / "reshapes.cc", "\n".join([*lines, "m.minimize(loss);"]))
    flags = "--mesh", mesh, "--layout", ",".join(rules), "--optimizer", "sgd"
    initial = write_weights(folder / "initial", weights)
    executable = build(model, folder / "train", *flags)
    training = train(executable, "--init", initial, "--data", "synthetic", "--steps", 1)
    wrong = [
        f"{name}{i} of {case}"
        for i, case in enumerate(cases)
        for name in "xy"
        if not np.array_equal(training.gradients[f"{name}{i}"], expected[f"{name}{i}"])
    ]
    assert wrong == []
    assert_report_describes_run(check(model, *flags), training)


def layouts(shape: str, mesh: str, options) -> list[str]:
    """Every legal way to give each dimension one of `options`."""
    ways = {name: int(size) for name, size in pairs(mesh)}
    found = []
    for choice in itertools.product([(), *options], repeat=len(pairs(shape))):
        used = [axis for axes in choice for axis in axes]
        placed = [(dim, axes) for dim, axes in zip(pairs(shape), choice, strict=True) if axes]
        divides = all(int(n) % math.prod(map(ways.get, axes)) == 0 for (_, n), axes in placed)
        if divides and len(used) == len(set(used)):
            found.append(",".join(f"{name}:{'+'.join(axes)}" for (name, _), axes in placed))
    return found


def every_pair(source, target, mesh, options) -> list[Reshape]:
    both = itertools.product(layouts(source, mesh, options), layouts(target, mesh, options))
    return [Reshape(source, target, f"{before},{after}") for before, after in both]


def test_all_49_pairs_of_matrix_layouts(tmp_path):
    cases = every_pair("a:4,b:6", "c:4,d:6", "x:2,y:2", ["x", "y"])
    assert len(cases) == 49
    assert_entries_arrive(tmp_path, "x:2,y:2", cases)


def test_all_pairs_on_unequal_axes(tmp_path):
    cases = every_pair("a:6,b:12", "c:6,d:12", "x:2,y:3", ["x", "y"])
    assert_entries_arrive(tmp_path, "x:2,y:3", cases)


@pytest.mark.parametrize("mesh", ["x:2,y:2,z:2", "x:2,y:3,z:2"])
def test_dimensions_on_several_axes(mesh, tmp_path):
    options = ["x", "y", "z", "xy", "yx", "zx", "yz", "xyz", "zyx"]
    cases = every_pair("a:24,b:12", "c:24,d:12", mesh, options)
    assert_entries_arrive(tmp_path, mesh, random.Random(0).sample(cases, 40))


def test_dimensions_that_keep_their_outer_axis(tmp_path):
    cases = every_pair("a:8,b:4", "c:8,d:4", "x:2,y:2,z:2", ["x", "z", "xy", "xz", "xyz"])
    kept = [case for case in cases if "a:x" in case.layout and "c:x" in case.layout]
    assert_entries_arrive(tmp_path, "x:2,y:2,z:2", kept)


@pytest.mark.parametrize("mesh", ["x:2,y:2", "x:2,y:3"])
def test_merging_and_dividing_split_dimensions(mesh, tmp_path):
    rng = random.Random(0)
    cases = []
    for other in "f:144", "c:24,d:6", "c:2,d:72", "c:6,d:2,e:12", "c:1,d:12,e:12":
        for source, target in ("a:6,b:24", other), (other, "a:6,b:24"):
            cases += rng.sample(every_pair(source, target, mesh, ["x", "y", "xy"]), 5)
    assert_entries_arrive(tmp_path, mesh, cases)


RUNNABLE = [case for case in RECORDED if case["ok"] or UNSUPPORTED_THERE in case["error"]]


@pytest.mark.parametrize("mesh", sorted({case["mesh"] for case in RUNNABLE}))
def test_recorded_reshapes_keep_their_entries(mesh, tmp_path):
    cases = [Reshape.recorded(case) for case in RUNNABLE if case["mesh"] == mesh]
    assert_entries_arrive(tmp_path, mesh, cases)


def check_forward(folder, mesh: str, case: Reshape, status=0) -> dict:
    """An input has no gradient, so its entries move only once."""
    source, target = cpp_shape(case.source), cpp_shape(case.target)
    body = (
        f'Tensor moved = reshape(m.input("x", {source}), {target});\n'
        f'm.minimize(sum(moved * m.parameter("y", {target}, ones())));'
    )
    model = write_model(folder / "forward.cc", body)
    return check(model, "--mesh", mesh, "--layout", case.layout, status=status)


def tensor_calls(report) -> list[dict]:
    """Leaves out the sums of the loss and the gradient norm."""
    calls = [call for call in report["collectives"] for _ in range(call["count"])]
    return [call for call in calls if call["kind"] != "all_reduce" or call["elements"] > 2]


@pytest.mark.parametrize(
    ("layout", "kinds"),
    [
        ("a:x,c:x,b:y,d:y", []),
        ("a:x,c:x,d:y", []),
        ("a:x+y", ["all_gather"]),
        ("a:x+y,d:x+y", ["all_to_all"]),
        ("a:x,c:y", ["permute"]),
        ("a:x,b:y,c:y,d:x", ["permute"]),
    ],
)
def test_kind_of_collective(layout, kinds, tmp_path):
    report = check_forward(tmp_path, "x:2,y:2", Reshape("a:8,b:12", "c:8,d:12", layout))
    assert [call["kind"] for call in tensor_calls(report)] == kinds


@pytest.mark.parametrize(
    ("layout", "calls"),
    [
        ("a:x,c:x+y", []),
        ("a:x+y,c:x", [("all_gather", ["y"])]),
        ("a:x+y,c:x,d:y", [("all_to_all", ["y"])]),
        ("a:x,b:y,c:x+y", [("all_to_all", ["y"])]),
        ("a:y,d:x+y", [("all_to_all", ["y"])]),
        ("a:x+y,c:x+z", [("permute", ["y", "z"])]),
    ],
)
def test_nothing_moves_along_outer_axes_that_stay(layout, calls, tmp_path):
    report = check_forward(tmp_path, "x:2,y:2,z:2", Reshape("a:8,b:12", "c:8,d:12", layout))
    assert [(call["kind"], call["axes"]) for call in tensor_calls(report)] == calls


@pytest.mark.parametrize(
    "case", [case for case in RECORDED if case.get("matches_unsharded")], ids=lambda c: c["name"]
)
def test_recorded_reshapes_send_no_more_than_mesh_tensorflow(case, tmp_path):
    calls = tensor_calls(check_forward(tmp_path, case["mesh"], Reshape.recorded(case)))
    theirs = [c for c in case["collectives"] if c["kind"] in KINDS and c["group_size"] > 1]
    assert sorted(call["kind"] for call in calls) == sorted(KINDS[c["kind"]] for c in theirs)
    assert sum(c["elements"] for c in calls) <= sum(c["elements_per_device"] for c in theirs)


@pytest.mark.parametrize(
    "case", [case for case in RECORDED if case not in RUNNABLE], ids=lambda case: case["name"]
)
def test_recorded_refusals(case, tmp_path):
    report = check_forward(tmp_path, case["mesh"], Reshape.recorded(case), status=1)
    # The text before " to shape" is TensorFlow's name for the tensor.
    ending = case["error"].split(" to shape")[-1]
    assert any(found["message"].endswith(ending) for found in report["diagnostics"])


def test_sum_that_ends_up_split_is_a_reduce_scatter(tmp_path):
    body = """
      Dim rows{"rows", 8}, inner{"inner", 12}, columns{"columns", 5}, out{"out", 8};
      Tensor x = m.parameter("x", {rows, inner}, zeros());
      Tensor w = m.parameter("w", {inner, columns}, zeros());
      Tensor y = rename(contract(x, w, inner), rows, out);
      m.minimize(sum(y * m.parameter("probe", {out, columns}, zeros())));"""
    model = write_model(tmp_path / "scattered.cc", body)
    rng = np.random.default_rng(0)
    x, w, probe = (rng.standard_normal(shape, np.float32) for shape in ((8, 12), (12, 5), (8, 5)))
    initial = write_weights(tmp_path / "initial", {"x": x, "w": w, "probe": probe})
    executable = build(
        model, tmp_path / "train", "--mesh", "all:4", "--layout", "inner:all,out:all"
    )
    training = train(executable, "--init", initial, "--data", "synthetic", "--steps", 1)
    assert_tensors_close(training.gradients, {"x": probe @ w.T, "w": x.T @ probe, "probe": x @ w})
    calls = sorted((call["kind"], call["elements"]) for call in tensor_calls(training.stats))
    assert calls == [("all_gather", 10), ("reduce_scatter", 40)]
