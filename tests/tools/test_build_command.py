"""What `meshc build` writes, and what it leaves alone."""

import json
import shutil

import pytest
from support.commands import build, meshc, run, write_model
from support.paths import MESHC, TWO_LAYER
from support.reports import SMALL_GPT2
from support.training import train

# Each phase, and something that its result holds.
PHASES = {
    "build": "named.gradients",
    "evaluate": "output statistic",
    "differentiate": "adjoint",
    "validate": "vocab=64",
    "partition": "spmd.all_reduce",
    "recompute": "named.scan",
    "communicate": "spmd.all_reduce",
    "fuse": "loop.launch",
    "schedule": "arena_bytes",
    "generate": "main(",
}

# It ends a string, a comment and a line in C++, and has a trigraph and a format's braces.
HOSTILE = 'w"; #error ??/ */ %s {0}\\\n#error \u00e9\\'


@pytest.mark.parametrize("phase", PHASES)
def test_a_phase_goes_to_standard_output(phase):
    options = "--mesh", "model:2", "--set", "vocab=63", "--pad", "vocab", "--emit", phase
    assert PHASES[phase] in meshc("build", *SMALL_GPT2, *options).stdout


def test_meshc_opt_reads_what_a_phase_writes(tmp_path):
    path = build("gpt2", tmp_path / "ir.mlir", "--mesh", "batch:2", "--emit", "schedule")
    assert run(MESHC.with_name("meshc-opt"), path).stdout.strip() == path.read_text().strip()


@pytest.mark.parametrize(
    "fault",
    [
        ("--mesh", "batch:3"),
        ("--set", "heads=0"),
        ("--memory-limit", "1KiB"),
        ("--mesh", "spare:2", "--strict"),
    ],
)
def test_a_failed_build_leaves_the_old_output(tmp_path, fault):
    output = tmp_path / "train"
    output.write_text("old")
    result = meshc("build", *SMALL_GPT2, *fault, "-o", output, status=1)
    assert result.stderr.count("error[") == 1
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_the_output_is_never_the_model(tmp_path, link):
    model = output = tmp_path / "model.cc"
    shutil.copy(TWO_LAYER, model)
    if link:
        output = tmp_path / "train"
        getattr(output, link)(model)
    assert "it is an input" in meshc("build", model, "-o", output, status=1).stderr
    assert model.read_text() == TWO_LAYER.read_text()


def test_the_output_is_never_the_config(tmp_path):
    config = tmp_path / "config.json"
    config.write_text('{"n_layer": 1}')
    result = meshc("build", "gpt2", "--config", config, "-o", config, status=1)
    assert "it is an input" in result.stderr
    assert config.read_text() == '{"n_layer": 1}'


@pytest.mark.parametrize(
    ("output", "options", "reason"),
    [
        ("absent/train", (), "No such file"),
        ("notes", (), "not a regular file"),
        ("notes", ("--target", "cuda", "--emit", "bundle"), "neither an empty folder nor a bundle"),
    ],
)
def test_an_output_that_cannot_be_written(tmp_path, output, options, reason):
    kept = tmp_path / "notes/kept.txt"
    kept.parent.mkdir()
    kept.write_text("kept")
    result = meshc("build", *SMALL_GPT2, *options, "-o", tmp_path / output, status=1)
    assert "error[file]" in result.stderr
    assert reason in result.stderr
    assert set(tmp_path.rglob("*")) == {kept.parent, kept}


def test_an_output_is_replaced_through_its_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    link.symlink_to(target)
    meshc("build", *SMALL_GPT2, "--emit", "build", "-o", link)
    assert link.is_symlink()
    assert "named.program" in target.read_text()


def test_names_reach_the_executable_as_text(tmp_path):
    name, dim = json.dumps(HOSTILE, ensure_ascii=False), json.dumps('d"\\*/')
    model = write_model(
        tmp_path / "names.cc",
        f"  Dim d = m.dim({dim}, 4);\n"
        f"  Tensor x = m.input({name}, {{d}});\n"
        f"  m.minimize(sum(x * m.parameter({name}, {{d}}, ones())));\n"
        "  m.mesh({{d.name, 2}});\n"
        "  m.split(d, 0);",
    ).rename(tmp_path / 'a "b"\n#error \\.cc')
    executable = build(model, tmp_path / "my 'train'")
    training = train(executable, "--data", "synthetic", "--steps", 1)
    assert list(training.weights) == [HOSTILE]
    assert training.stats["collectives"][0]["axes"] == ['d"\\*/']


def test_the_output_is_never_a_header_of_the_model(tmp_path):
    header = tmp_path / "my sizes.h"
    header.write_text("const int kWidth = 4;\n")
    body = '#include "my sizes.h"\nm.minimize(sum(m.parameter("w", {Dim{"d", kWidth}}, ones())));'
    result = meshc("build", write_model(tmp_path / "model.cc", body), "-o", header, status=1)
    assert "it is an input" in result.stderr
    assert header.read_text() == "const int kWidth = 4;\n"


def test_a_bundle_replaces_only_an_earlier_bundle_that_holds_no_input(tmp_path):
    flags = "--target", "cuda", "--emit", "bundle", "-o"
    project = tmp_path / "project"
    (project / "kernels").mkdir(parents=True)
    for name in "arch.cmake", "program.cu", "kernels/own.cc":
        (project / name).write_text("mine")
    assert "nor a bundle" in meshc("build", *SMALL_GPT2, *flags, project, status=1).stderr
    assert (project / "kernels/own.cc").read_text() == "mine"

    bundle = tmp_path / "bundle"
    meshc("build", *SMALL_GPT2, *flags, bundle)
    model = shutil.copy(TWO_LAYER, bundle / "kernels/model.cc")
    assert "holds the input" in meshc("build", model, *flags, bundle, status=1).stderr
    assert model.read_text() == TWO_LAYER.read_text()


def test_a_name_that_safetensors_reserves_is_refused(tmp_path):
    body = 'm.minimize(sum(m.parameter("__metadata__", {Dim{"d", 4}}, ones())));'
    result = meshc("check", write_model(tmp_path / "model.cc", body), status=1)
    assert "cannot hold a tensor named '__metadata__'" in result.stderr
