"""tools/gpu-check, as far as it goes without a GPU.

MESHC_GPU_CHECK=1 also runs a pack's cases for one rank under the emulator.
"""

import os
import re
import shutil
import sys

import pytest
from safetensors.numpy import load_file
from support.commands import run
from support.cuda import needs_nvcc
from support.paths import GPT2_REFERENCE, MESHC, ROOT
from support.training import write_tensors

sys.path.append(str(ROOT / "tools"))
from gpu_check.cases import CASES, Case, programs
from gpu_check.checks import Checks
from gpu_check.commands import Failure, execute
from gpu_check.pack import write_fixture
from gpu_check.run import Report

GPU_CHECK = ROOT / "tools/gpu-check"


@pytest.fixture
def checks(gpt2, tmp_path):
    """With a CPU executable named `train`."""
    write_fixture(tmp_path)
    return Checks(tmp_path, gpt2(*programs(GPT2_REFERENCE)["adamw"]).parent)


def test_a_case_passes_only_with_the_expected_losses_and_gradients(checks, tmp_path):
    right = Case("right", "train", "adamw")
    assert "within" in checks.train(right, tmp_path / "right", 60)

    with pytest.raises(Failure, match="the losses are"):
        checks.train(Case("wrong", "train", "adamw", flags=("--beta1", "0.8")), tmp_path / "a", 60)

    path = tmp_path / "expected/adamw/gradients.safetensors"
    gradients = load_file(path)
    write_tensors(
        path, gradients | {"transformer.wpe.weight": gradients["transformer.wpe.weight"] * 1.001}
    )
    with pytest.raises(Failure, match=r"gradient of transformer\.wpe\.weight is off"):
        checks.train(right, tmp_path / "b", 60)


def test_two_ranks_find_each_other(gpt2, tmp_path):
    write_fixture(tmp_path)
    checks = Checks(tmp_path, gpt2(*programs(GPT2_REFERENCE)["batch-2"]).parent)
    assert "within" in checks.train(Case("two", "train", "adamw", ranks=2), tmp_path / "out", 60)


def test_a_failure_or_a_hang_is_reported_and_the_next_check_runs(tmp_path):
    def script(code, copies=({},)):
        return lambda out, seconds: execute(
            [sys.executable, "-c", code], out / "log", seconds, copies
        )

    report = Report(tmp_path)
    assert not report.attempt("hang", 0.2, script("import time; time.sleep(600)"))
    second_fails = script(
        "import os; os.environ['RANK'] == '0' or exit('no peer')", [{"RANK": "0"}, {"RANK": "1"}]
    )
    assert not report.attempt("rank", 60, second_fails)
    assert report.attempt("fine", 60, script("pass"))
    assert report.failed == ["hang", "rank"]
    text = (tmp_path / "report.txt").read_text()
    assert "took over" in text
    assert "\n    no peer\n" in text


def test_it_keeps_away_from_a_folder_that_is_not_its_own(tmp_path):
    assert "is not a pack" in run(GPU_CHECK, "run", tmp_path, status=1).stderr
    assert "exists" in run(GPU_CHECK, "pack", tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu-check") / "pack"
    run(GPU_CHECK, "pack", folder, "--meshc", MESHC)
    return folder


def test_a_pack_stands_alone_and_its_attention_takes_tensor_cores(pack):
    for case in CASES:
        assert (pack / f"programs/{case.program}.cu").is_file()
        assert (pack / "expected" / case.expected / "gradients.safetensors").is_file()
    for depth in (32, 64, 128):
        kind = rf"check_attention<b?f16, \w+{{\.depth = {depth},.* \.aligned = true"
        assert re.search(kind, (pack / f"programs/depth-{depth}.cu").read_text())
    bare = run(sys.executable, "-S", pack / "gpu-check", "run", pack, status=1, env={"PATH": ""})
    assert bare.stderr.startswith("error: nvidia-smi is not on PATH")


@needs_nvcc
@pytest.mark.skipif("MESHC_GPU_CHECK" not in os.environ, reason="MESHC_GPU_CHECK is not set")
@pytest.mark.parametrize("case", [case for case in CASES if case.ranks == 1], ids=lambda c: c.name)
def test_a_packed_case_passes_under_the_emulator(pack, case, tmp_path):
    shutil.copy(pack / f"programs/{case.program}.cu", pack / "bundle/program.cu")
    run(ROOT / "tests/emulator/build", pack / "bundle", "-o", tmp_path / case.program)
    print(Checks(pack, tmp_path).train(case, tmp_path / "out", 900))
