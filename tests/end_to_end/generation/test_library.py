"""A library, through the Python module, does what an executable does, and survives wrong calls."""

import importlib.util
import itertools
import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.commands import build, meshc, run, write_model
from support.cuda import needs_nvcc
from support.generation import GENERATE, generate
from support.paths import FIXTURES, ROOT
from support.training import write_weights

spec = importlib.util.spec_from_file_location("meshc_module", ROOT / "tools/python/meshc.py")
module = sys.modules["meshc_module"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)

LIBRARY = "--emit", "library"
LLAMA = FIXTURES / "families/llama"
RECORDED = json.loads((LLAMA / "generation.json").read_text())
DECODER = *GENERATE, "--set", "batch=2,length=16", "--mesh", "model:2"
W = np.random.default_rng(0).standard_normal((6, 10), np.float32)
PROJECTION = """
  Dim batch = m.dim("batch", 4), io{"io", 6}, hidden{"hidden", 10};
  Tensor y = contract(m.input("x", {batch, io}), m.parameter("w", {io, hidden}, normal(1)), io);
  m.predict("y", y);
  m.predict("picked", gather(y, m.input("pick", {batch}, hidden), hidden));"""


@pytest.fixture(scope="module")
def projection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projection")
    layout = "--mesh", "x:2,y:2", "--layout", "batch:x,hidden:y"
    model = write_model(folder / "projection.cc", PROJECTION)
    library = build(model, folder / "lib3 d-model.so", *LIBRARY, *layout)
    return library, write_weights(folder / "weights", {"w": W})


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return build(LLAMA, tmp_path_factory.mktemp("decoder") / "libdecoder.so", *LIBRARY, *DECODER)


def as_recorded(model):
    return model.generate(
        RECORDED["prompts"],
        max_new_tokens=RECORDED["max_new_tokens"],
        stop_ids=[RECORDED["stop_id"]],
    )


def test_predicts_any_number_of_rows(projection):
    with module.Model(*projection) as model:
        assert model.inputs == {"x": (np.float32, (-1, 6)), "pick": (np.int32, (-1,))}
        assert model.outputs["y"] == (np.float32, (-1, 10))
        for rows in 0, 1, 9:
            x, pick = np.random.default_rng(rows).normal(size=(6, rows)).T, np.arange(rows)
            results = model.predict(x=x, pick=pick)
            np.testing.assert_allclose(results["y"], x @ W, atol=1e-5)
            np.testing.assert_array_equal(results["picked"], results["y"][pick, pick])
            assert model.predict(["y"], x=x).keys() == {"y"}


def test_generates_as_the_executable_does(decoder, tmp_path):
    executable = build(LLAMA, tmp_path / "generate", *DECODER)
    weights = shutil.copytree(LLAMA, tmp_path / "weights")
    (weights / "generation_config.json").write_text('{"temperature": 1.7, "max_new_tokens": 6}')
    lines = generate(executable, weights, RECORDED["prompts"], "--top-p", 0.9, "--seed", 3)
    streamed = [[] for _ in lines]
    with module.Model(decoder, weights) as model:
        assert [result.ids for result in as_recorded(model)] == RECORDED["runs"][0]["ids"]
        results = model.generate(
            RECORDED["prompts"], lambda row, token: streamed[row].append(token), top_p=0.9, seed=3
        )
    assert [result.ids for result in results] == streamed == [line["ids"] for line in lines]
    assert [r.logprob for r in results] == pytest.approx([line["logprob"] for line in lines])


def test_models_work_side_by_side_in_silence(decoder, projection, capfd):
    def handlers():
        lines = Path("/proc/self/status").read_text().splitlines()
        masks = [
            int(line.split()[1], 16) for line in lines if line.startswith(("SigIgn", "SigCgt"))
        ]
        # The C library takes later ones for itself once a thread starts.
        return [mask % 2**signal.SIGSYS for mask in masks]

    before = handlers()
    with module.Model(*projection) as other, ThreadPoolExecutor(2) as pool:
        models = [module.Model(decoder, LLAMA, threads=threads) for threads in (1, 2)]
        for results in pool.map(as_recorded, models):
            assert [result.ids for result in results] == RECORDED["runs"][0]["ids"]
            np.testing.assert_allclose(other.predict(["y"], x=np.eye(6))["y"], W)
    assert handlers() == before
    assert capfd.readouterr() == ("", "")


def test_wrong_tensors_are_errors(projection):
    x = np.zeros((3, 6))
    with module.Model(*projection) as model:
        for inputs, message in [
            ({"x": np.zeros((3, 5))}, r"'x' has the shape \[3, 5\], but must have \[3, 6\]"),
            ({"x": np.zeros(6)}, r"must have \[rows, 6\]"),
            ({"x": x, "pick": [1, 2]}, r"'pick' has the shape \[2\], but must have \[3\]"),
            ({"x": x, "pick": [0, 2**32, 0]}, "has 4294967296 in row 1, but takes ids from 0 to 9"),
            ({"x": x, "pick": [0.5] * 3}, "must hold i32 or i64"),
            ({"x": x + np.nan, "pick": [0] * 3}, "takes finite f32 values"),
            ({"x": x}, "output 'picked' needs the input 'pick'"),
            ({"z": x}, "no input 'z'; it has: x, pick"),
        ]:
            with pytest.raises(module.Error, match=message):
                model.predict(**inputs)
        with pytest.raises(module.Error, match="--for generate"):
            model.generate([[1]])
        assert model.predict(["y"], x=x)["y"].shape == (3, 10)
    with pytest.raises(module.Error, match="is closed"):
        model.predict(x=x)


def test_wrong_prompts_and_callbacks_leave_the_model_sound(decoder):
    with module.Model(decoder, LLAMA) as model:
        for arguments, settings, message in [
            (([[1], [128]],), {}, "row 1 has the id 128"),
            (([[]],), {}, "row 0 is empty"),
            (([[1] * 16],), {}, "rebuild with --set length=17"),
            (([1, 2],), {}, "flat list of ids"),
            (([[1]],), {"top_p": 2}, "top_p must be from 0 to 1"),
        ]:
            with pytest.raises(module.Error, match=message):
                model.generate(*arguments, **settings)
        with pytest.raises(ZeroDivisionError):
            model.generate([[1, 2, 3]], lambda *_: 1 / 0)
        assert [result.ids for result in as_recorded(model)] == RECORDED["runs"][0]["ids"]


def test_ctrl_c_is_not_lost_in_a_callback(decoder):
    tokens = itertools.count()

    def interrupt_soon(*_):
        if next(tokens) == 0:
            signal.setitimer(signal.ITIMER_REAL, 0.005)

    # A job in the background ignores SIGINT itself.
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with module.Model(decoder, LLAMA) as model, pytest.raises(KeyboardInterrupt):
        model.generate([[1, 2]] * 20000, interrupt_soon, stop_ids=[])
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)


MISUSE = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "decoder.h"
static const int32_t ids[] = {1, 2};
static const meshc_prompt prompt = {ids, 2};
static int misuse(const meshc_token* token, void* model) {
  if (decoder_generate(model, &prompt, 1, NULL, misuse, model)) puts(decoder_error());
  decoder_close(model);
  return 1;
}
int main(int argc, char** argv) {
  meshc_model* model;
  if (decoder_open(argv[1], NULL, 0, &model)) return 1;
  if (fork() == 0) return !misuse(NULL, model);
  wait(NULL);
  return decoder_generate(model, &prompt, 1, NULL, misuse, model);
}
"""


def test_calls_from_a_child_or_a_callback_neither_hang_nor_crash(decoder, tmp_path):
    (tmp_path / "misuse.c").write_text(MISUSE)
    run("cc", tmp_path / "misuse.c", "-I", decoder.parent, decoder, "-o", tmp_path / "misuse")
    in_child, in_callback = run(tmp_path / "misuse", LLAMA).stdout.splitlines()
    assert "open it after the fork" in in_child
    assert "serving another call" in in_callback


def test_a_library_that_is_built_again_is_loaded_again(tmp_path):
    for length in 8, 12:
        library = build(LLAMA, tmp_path / "libagain.so", *LIBRARY, "--set", f"length={length}")
        with module.Model(library, LLAMA) as model:
            assert model.inputs["input_ids"].shape == (-1, length)


def test_wrong_files_are_errors(projection, decoder, tmp_path):
    (tmp_path / "model.safetensors").write_bytes((LLAMA / "model.safetensors").read_bytes()[:5000])
    for library, weights, message in [
        (decoder, tmp_path / "absent", "No such file"),
        (decoder, tmp_path, "model.safetensors"),
        (decoder, projection[1], "lacks all of the model's tensors"),
        (LLAMA / "config.json", LLAMA, "cannot load"),
    ]:
        with pytest.raises(module.Error, match=message):
            module.Model(library, weights)


def test_a_library_exports_only_the_functions_of_its_header(projection):
    library, _ = projection
    header = library.with_name("3 d-model.h").read_text()
    names = run("nm", "-D", "--defined-only", "--extern-only", "-j", library).stdout.split()
    # The linker keeps the few that the standard library itself refers to.
    names = [name for name in names if not name.startswith("_ZNSt")]
    own = [name for name in names if not name.startswith("meshc_library_")]
    assert len(own) == len(names) / 2 == 8
    assert all(f" {name}(" in header and name.startswith("model_3_d_model_") for name in own)


def test_a_header_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "mine.h").write_text("int mine;\n")
    result = meshc("build", LLAMA, *LIBRARY, "-o", tmp_path / "libmine.so", status=1)
    assert "mine.h: it exists" in result.stderr
    assert (tmp_path / "mine.h").read_text() == "int mine;\n"


@needs_nvcc
def test_a_library_for_gpus_links(projection, tmp_path):
    model = projection[0].with_name("projection.cc")
    library = build(model, tmp_path / "libgpu.so", *LIBRARY, "--target", "cuda")
    assert "gpu_predict" in run("nm", "-D", "--defined-only", library).stdout
