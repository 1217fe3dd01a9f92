"""tools/gpu-check, as far as it goes without a GPU. CPU executables stand in for its programs.

MESHC_GPU_CHECK=all, or =NAME,NAME, also runs its checks of results under the emulator.
"""

import json
import os
import re
import shutil
import sys
from dataclasses import replace

import pytest
from safetensors.numpy import load_file
from support import reference
from support.commands import meshc, run
from support.cuda import needs_nvcc
from support.paths import MESHC, ROOT
from support.training import write_tensors

sys.path.append(str(ROOT / "tools"))
from gpu_check import checks, speed
from gpu_check.cases import CHECKS, GPT2
from gpu_check.checks import Decoding, Doctor, Training, compare_memory
from gpu_check.commands import Failure, execute
from gpu_check.programs import Machine
from gpu_check.references import expected_folder
from gpu_check.results import EXACT, compare_losses
from gpu_check.run import Report

GPU_CHECK = ROOT / "tools/gpu-check"
BY_NAME = {check.name: check for check in CHECKS}
ONE, TWO = BY_NAME["reference-adamw"], BY_NAME["two-ranks-batch"]


def make_pack(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("gpu-check") / "pack"
    run(GPU_CHECK, "pack", folder, "--meshc", MESHC, "--only", ",".join(names))
    (folder / "build").mkdir()
    return folder


@pytest.fixture(scope="module")
def pack(gpt2, tmp_path_factory):
    """The program of `experts` is not built."""
    folder = make_pack(tmp_path_factory, [ONE.name, TWO.name, "collectives", "experts"])
    for check in ONE, TWO:
        executable = gpt2(*reference.MODEL, *check.build_flags.split())
        (folder / "build" / check.program.name).symlink_to(executable)
    return folder


@pytest.fixture
def machine(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "compare_memory", lambda *_: "no GPU")
    return Machine(pack, pack / "build", tmp_path)


def test_a_case_passes_only_with_the_expected_losses_and_gradients(machine, tmp_path):
    assert "gradients within" in ONE.run(machine, tmp_path / "right", 60)
    with pytest.raises(Failure, match="the losses are"):
        replace(ONE, run_flags="--beta1 0.8").run(machine, tmp_path / "a", 60)

    altered = shutil.copytree(
        machine.pack, tmp_path / "pack", ignore=lambda *_: ["bundle", "build"]
    )
    path = expected_folder(altered, GPT2) / "gradients.safetensors"
    gradients = load_file(path)
    name = "transformer.wpe.weight"
    write_tensors(path, gradients | {name: gradients[name] * 1.001})
    with pytest.raises(Failure, match=f"gradient of {name} is off"):
        ONE.run(replace(machine, pack=altered), tmp_path / "b", 60)


def test_two_ranks_find_each_other_and_resume(machine, tmp_path):
    assert "within" in replace(TWO, resume_after=3).run(machine, tmp_path / "out", 60)


def test_a_long_run_must_start_alike_and_end_near():
    expected = [5.0] * 10 + [2.0] * 290
    assert "2.020" in compare_losses([5.0] * 10 + [2.02] * 290, expected, EXACT)
    for losses, message in (
        ([5.001] * 10 + [2.0] * 290, "the losses are"),
        ([5.0] * 10 + [2.1] * 290, "ends at 2.100"),
        ([*expected[:-1], float("nan")], "ends at nan"),
        (expected[:-1], "299 steps"),
    ):
        with pytest.raises(Failure, match=message):
            compare_losses(losses, expected, EXACT)


def test_a_gpu_may_use_what_meshc_check_promised_and_no_more(pack, tmp_path):
    peak = Machine(pack, pack, tmp_path).needs(TWO.program).peak_bytes
    (tmp_path / "stats.json").write_text(json.dumps({"gpu_bytes": peak + 1}))
    assert compare_memory(Machine(pack, pack, tmp_path, gpus=1), TWO.program, tmp_path)
    assert compare_memory(Machine(pack, pack, tmp_path, 2, used_bytes=1), TWO.program, tmp_path)
    with pytest.raises(Failure, match="over meshc check's"):
        compare_memory(Machine(pack, pack, tmp_path, gpus=2), TWO.program, tmp_path)


def test_a_profile_has_a_row_for_each_kernel_of_a_step(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "compare_memory", lambda *_: "no GPU")
    check = speed.MeshcSpeed("small", ONE.program)
    assert "ms a step" in check.run(Machine(pack, pack / "build", tmp_path), tmp_path / "out", 60)
    rows = [line.split("\t") for line in (tmp_path / "small.tsv").read_text().splitlines()[1:]]
    times = [float(row[0]) for row in rows]
    assert times == sorted(times, reverse=True)
    # One in each of the two layers.
    assert [row[2] for row in rows if re.search(r": attention\b", row[3])] == ["2"]


def test_a_failure_or_a_hang_is_reported_and_the_next_check_runs(tmp_path):
    def script(code, copies=({},)):
        return lambda out, seconds: execute(
            [sys.executable, "-c", code], out / "log", seconds, copies
        )

    report = Report(tmp_path / "work", tmp_path, 600)
    assert not report.attempt("hang", 0.2, script("import time; time.sleep(600)"))
    second_fails = script(
        "import os; os.environ['RANK'] == '0' or exit('no peer')", [{"RANK": "0"}, {"RANK": "1"}]
    )
    assert not report.attempt("rank", 60, second_fails)
    assert not report.attempt("torn", 60, lambda *_: json.loads("{"))
    assert report.attempt("fine", 60, script("pass"))
    assert report.failed == ["hang", "rank", "torn"]
    text = (tmp_path / "report.txt").read_text()
    assert "took over" in text
    assert "\n    no peer\n" in text


def test_checks_that_find_no_time_are_named_for_the_next_run(tmp_path, capsys):
    report = Report(tmp_path / "work", tmp_path, 0)
    assert not any(report.attempt(name, 60, lambda *_: "ran") for name in ("a", "b"))
    assert not report.conclude()
    assert "--only a,b" in capsys.readouterr().out


def test_it_keeps_away_from_a_folder_that_is_not_its_own(tmp_path):
    assert "is not a pack" in run(GPU_CHECK, "run", tmp_path, status=1).stderr
    assert "exists" in run(GPU_CHECK, "pack", tmp_path, status=1).stderr
    new = tmp_path / "new"
    assert "no check 'brt'" in run(GPU_CHECK, "pack", new, "--only", "brt", status=1).stderr
    missing = run(GPU_CHECK, "pack", new, "--meshc", MESHC, "--text", new / "absent", status=1)
    assert "--text" in missing.stderr
    assert not list(tmp_path.iterdir())


def test_a_pack_stands_alone_and_runs_chosen_checks_into_a_chosen_folder(pack, tmp_path):
    command = sys.executable, "-S", pack / "gpu-check", "run", pack
    bare = run(*command, status=1, env={"PATH": ""})
    assert bare.stderr.startswith("error: nvidia-smi is not on PATH")

    for tool in "nvidia-smi", "nvcc", "cmake":
        (tmp_path / tool).write_text("#!/bin/sh\necho H100, 9.0, 580, 4 MiB\n")
        (tmp_path / tool).chmod(0o755)
    results = tmp_path / "results"
    results.mkdir()
    (results / "mine").touch()
    command, options = (*command, "--results", results), {"env": {"PATH": str(tmp_path)}}
    assert "no check 'bert'" in run(*command, "--only", "bert", status=1, **options).stderr
    run(*command, "--only", "experts,collectives", status=1, **options)
    assert {path.name for path in results.iterdir()} == {"mine", "report.txt", "log.txt"}
    lines = (results / "report.txt").read_text().splitlines()[:-1]
    assert [" ".join(line.split()[:2]) for line in lines] == [
        *("ok gpu", "ok build", "ok collectives", "FAILED experts")
    ]
    assert "Every collective gave the right values" in (results / "log.txt").read_text()


def test_the_cases_compile_and_take_every_collective_and_tensor_cores(tmp_path):
    (tmp_path / "fixtures").symlink_to(ROOT / "tests/fixtures")
    flags = "--target", "cuda", "--emit", "generate"
    sources = {
        program: meshc("build", *program.arguments, *flags, cwd=tmp_path).stdout
        for program in {program for check in CHECKS for program in check.programs()}
    }
    assert len(BY_NAME) == len(CHECKS)
    interface = (ROOT / "runtime/base/collectives.h").read_text()
    trained = "".join(sources[check.program] for check in CHECKS if isinstance(check, Training))
    assert set(re.findall(r"collectives\.(\w+)\(\d", trained)) == set(
        re.findall(r"virtual void (\w+)\(int ", interface)
    )
    depths = {f"attention-depth-{depth}": depth for depth in (32, 64, 128)}
    for name, depth in (
        depths | {f"{model}-bf16": 64 for model in ("bert", "t5", "llama")}
    ).items():
        kind = rf"check_attention<b?f16, \w+{{\.depth = {depth},.* \.tiled = true"
        assert re.search(kind, sources[BY_NAME[name].program]), name


EMULATED = [
    check.name
    for check in CHECKS
    if isinstance(check, Training | Decoding | Doctor)
    and {"all", check.name} & set(os.environ.get("MESHC_GPU_CHECK", "").split(","))
]


@needs_nvcc
@pytest.mark.skipif(not EMULATED, reason="MESHC_GPU_CHECK names no check")
@pytest.mark.parametrize("name", EMULATED)
def test_a_packed_case_passes_under_the_emulator(name, tmp_path_factory, tmp_path):
    check, pack = BY_NAME[name], make_pack(tmp_path_factory, [name])
    run(ROOT / "tests/emulator/build", pack / "bundle", "-o", pack / "build" / check.program.name)
    # The emulator would take hours to learn a text.
    check = replace(check, steps=2) if name.startswith("shakespeare") else check
    print(check.run(Machine(pack, pack / "build", tmp_path, gpus=8), tmp_path / "out", 900))
