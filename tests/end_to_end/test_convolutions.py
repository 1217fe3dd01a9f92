"""Convolutions and pools agree with PyTorch, and a split image costs only its halos."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, meshc, write_model
from support.compare import (
    assert_close_in_16_bits,
    assert_report_covers_gpu,
    assert_report_describes_run,
    assert_same_training,
    assert_scalars_close,
    assert_tensors_close,
)
from support.cuda import build_emulated, needs_nvcc
from support.paths import CASES, FIXTURES, ROOT
from support.reports import check_entries, sole
from support.training import train

CASE, MODEL = FIXTURES / "convolutions", CASES / "convolutions.cc"
LIKE_PYTORCH = "--init", CASE, "--data", CASE / "batch.safetensors", "--steps", 1
UNET = ROOT / "models/examples/unet.cc"
SMALL_UNET = "--set", "side=8,levels=1,channels=8"
CUBE = "--mesh", "z:2,y:2,x:2"
STEPS = "--data", "synthetic", "--steps", 2


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--mesh z:2,y:2,x:2 --layout depth:z,height:y,width:x --pad depth,height,width",
        "--mesh x:4,g:2 --layout width:x,groups:g --pad width",
        "--mesh c:2,t:3 --layout channels:c,height:t --pad height --zero 3",
    ],
)
def test_agrees_with_pytorch(flags, tmp_path):
    flags = flags.split()
    training = train(build(MODEL, tmp_path / "train", *flags), *LIKE_PYTORCH)
    expected = load_file(CASE / "expected.safetensors")
    assert_scalars_close(training.losses, [expected.pop("loss")])
    assert_tensors_close(training.gradients, expected)
    assert_report_describes_run(check(MODEL, *flags), training)


@pytest.fixture(scope="module")
def whole_unet(tmp_path_factory):
    return train(build(UNET, tmp_path_factory.mktemp("unet") / "train", *SMALL_UNET), *STEPS)


def test_a_volume_split_along_all_sides(whole_unet, tmp_path):
    assert_same_training(train(build(UNET, tmp_path / "t", *SMALL_UNET, *CUBE), *STEPS), whole_unet)


WIDE = """
  const Dim batch = m.dim("batch", 2), in{"in", 8}, out{"out", 16};
  const Shape space{{"height", 12}, {"width", 8}}, taps{{"rows", 3}, {"columns", 3}};
  const Tensor x = m.input("x", {batch, space[0], space[1], in});
  const Tensor w = m.parameter("w", {out, in, taps[0], taps[1]}, normal(0.1));
  const Tensor y = sin(conv(x, w, space, {.stride = {2, 1}, .padding = 1}));
  const ConvOptions back{.stride = {2, 1}, .padding = 1, .output_padding = {1, 0}};
  m.minimize(mean(square(avg_pool(conv_transpose(y, w, space, back) - x, space, 2))));
  m.layout("height:y,width:x");
"""


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_nvcc)])
def test_in_16_bits(target, tmp_path):
    model = write_model(tmp_path / "wide.cc", WIDE)
    whole = train(build(model, tmp_path / "whole"), *STEPS)
    flags = "--mesh", "y:2,x:2", "--precision", "bf16"
    builder = build_emulated if target == "cuda" else build
    split = train(builder(model, tmp_path / "split", *flags), *STEPS)
    assert_close_in_16_bits(split, whole.losses, whole.gradients)
    report = check(model, *flags, "--target", target)
    (assert_report_covers_gpu if target == "cuda" else assert_report_describes_run)(report, split)
    halos = [call for call in report["collectives"] if call["kind"] == "permute"]
    assert all(call["bytes"] == 2 * call["elements"] for call in halos)


def test_a_large_scan_fits_and_sends_only_halos_and_sums():
    flags = "--set", "side=512", "--mesh", "z:4,y:4,x:4", "--target", "cuda"
    report = check(UNET, *flags, "--memory-limit", "80GB")
    assert {call["kind"] for call in report["collectives"]} == {"permute", "all_reduce"}
    # The largest halo is one face of a device's 128^3 voxels, after the last concat.
    halos = [call["elements"] for call in report["collectives"] if call["kind"] == "permute"]
    assert max(halos) == 128 * 128 * 64
    sums = [call for call in report["collectives"] if call["kind"] == "all_reduce"]
    assert sum(call["count"] * call["elements"] for call in sums) < 1.01 * report["parameters"]


def test_every_halo_travels_beside_a_convolution():
    flags = "--set", "side=256,levels=2", *CUBE, "--target", "cuda", "--emit", "schedule"
    step = meshc("build", UNET, *flags).stdout.split("named.function @")[1]
    exposed, travelled = set(), 0
    for line in step.splitlines():
        if started := re.search(r"(%\w+) = spmd.start +permute", line):
            exposed.add(started[1])
            travelled += 1
        elif "named.convolution" in line:
            exposed.clear()
        elif waited := re.search(r"spmd.wait (%\w+)", line):
            assert waited[1] not in exposed, line
    assert travelled >= 2 * 9 * 26


FAR = """
  const Dim batch = m.dim("batch", 2), length = m.dim("length", 40), taps{"taps", 39};
  const Tensor x = m.input("x", {batch, length}) * m.parameter("gain", {length}, normal(1));
  const Tensor w = m.parameter("w", {taps}, normal(0.2));
  const Tensor y = conv(x, w, {length}, {.padding = 38, .padding_after = 0});
  m.minimize(mean(sin(slice(y, length, 20, 20) + slice(x, length, 1, 20))));
"""


def test_a_halo_from_very_many_devices_is_gathered(tmp_path):
    model = write_model(tmp_path / "far.cc", FAR)
    flags = "--mesh", "x:20", "--layout", "length:x"
    whole = train(build(model, tmp_path / "whole"), *STEPS)
    assert_same_training(train(build(model, tmp_path / "split", *flags), *STEPS), whole)
    assert "all_gather" in {call["kind"] for call in check(model, *flags)["collectives"]}


def test_the_first_of_equal_entries_gets_a_pools_gradient(tmp_path):
    body = """
      const Dim length{"length", 8};
      const Tensor w = m.parameter("w", {length}, ones());
      const Tensor x = where(iota(length) < 3, log(constant(0)), w);
      m.minimize(sum(maximum(max_pool(x, {length}, 3, {.stride = 1, .padding = 1}), 0)));
    """
    model = write_model(tmp_path / "ties.cc", body)
    executable = build(model, tmp_path / "train", "--mesh", "x:4", "--layout", "length:x")
    gradient = train(executable, "--data", "synthetic", "--steps", 1).gradients["w"]
    np.testing.assert_array_equal(gradient, [0, 0, 0, 3, 1, 1, 1, 0])


MISUSES = {
    "conv(x, w, {})": "one to three dimensions, not 0",
    'conv(x, w, {{"depth", 4}})': "has no dimension depth",
    "conv(x, w, {h}, {.stride = 0})": "the stride is 0, but must be from 1",
    "conv(x, w, {h}, {.stride = {1, 2}})": "the stride has 2 numbers",
    "conv(x, w, {h}, {.padding = -1})": "the padding is -1",
    "conv(x, w, {h}, {.dilation = 2})": "spans 5 positions, but h has only 4",
    "conv(x, w, {h}, {.dilation = 2000000000})": "the limit is 2147483647",
    "conv(x, w, {h}, {.output_padding = 1})": "only conv_transpose",
    "conv(x, w, {h}, {.groups = {h}})": "has no dimension h",
    "conv(x, x, {h})": "must end in a dimension of its own",
    "conv(iota(h), w, {h})": "the input",
    "conv_transpose(x, w, {h}, {.output_padding = 1})": "below the stride or the dilation",
    "conv_transpose(x, w, {h}, {.padding = 3})": "crops all 6 positions",
    "max_pool(x, {h}, 2, {.padding = 2})": "at most half",
    "max_pool(x, {h}, 5)": "spans 5 positions",
    "avg_pool(x, {h}, 2, {.dilation = 2})": "no dilation",
    'conv(m, "c", x, c, c, {h}, 3, {.groups = 4})': "must divide both 6 and 6",
    'conv(m, "c", x, c, c, {h}, {3, 3})': "one size for the filter",
}


def test_misuse_is_named_at_its_line(tmp_path):
    lines = [f"  if (misuse == {i}) x = {call};" for i, call in enumerate(MISUSES)]
    body = """const Dim h{"h", 4}, c{"c", 6}; const int64_t misuse = m.integer("misuse", 0);
  Tensor x = m.input("x", {c, h}), w = m.parameter("w", {c, {"taps", 3}}, ones());\n"""
    model = write_model(tmp_path / "misused.cc", body + "\n".join(lines) + "\nm.minimize(sum(x));")
    model.write_text(model.read_text().replace("meshc/meshc.h", "meshc/conv_layers.h"))
    reports = check_entries(model, {call: {"set": f"misuse={i}"} for i, call in enumerate(MISUSES)})
    for call, cause in MISUSES.items():
        error = sole(reports[call], "model-error")
        assert cause in error["message"]
        assert call in error["excerpt"]
