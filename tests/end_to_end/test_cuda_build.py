"""nvcc builds and links a full-size model, with no GPU present."""

import os
import re
import sys
from pathlib import Path

from support.commands import build, run
from support.cuda import needs_nvcc
from support.paths import MESHC, ROOT


def test_a_step_stays_within_its_launches_and_bytes():
    run(sys.executable, ROOT / "tools/bench/gpu_traffic.py", "--meshc", MESHC)


def test_a_bundle_holds_the_headers_that_it_includes(tmp_path):
    bundle = build("gpt2", tmp_path / "job", "--target", "cuda", "--emit", "bundle")
    sources = [path for path in bundle.rglob("*") if path.suffix in {".cc", ".h", ".cu", ".cuh"}]
    own = "".join(path.read_text() for path in sources if "third_party" not in path.parts)
    ours = re.findall(r'^#include "(.*)"', own, re.MULTILINE)
    theirs = re.findall(
        r"^#include <((?:asio|fmt|liblzf|nlohmann|CLI|xxhash).*)>", own, re.MULTILINE
    )
    assert ours
    assert theirs
    assert not [name for name in ours if not (bundle / name).exists()]
    assert not [name for name in theirs if not (bundle / "third_party" / name).exists()]


def test_cmake_refuses_an_old_nccl_and_takes_a_new_one_in_its_place(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(probe NONE)\n"
        f'include("{ROOT}/runtime/engine/cuda/nccl.cmake")\n'
        'if(NOT TARGET NCCL::NCCL)\n  message(FATAL_ERROR "${NCCL_PROBLEM}")\nendif()\n'
    )

    def configure(version: str, status: int) -> str:
        for folder in "include", "lib":
            (tmp_path / version / folder).mkdir(parents=True)
        (tmp_path / version / "lib/libnccl.so.2").touch()
        parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
        header = "".join(f"#define NCCL_{part} {number}\n" for part, number in parts)
        (tmp_path / version / "include/nccl.h").write_text(header)
        flags = "-S", tmp_path, "-B", tmp_path / "build", f"-DNCCL_ROOT={tmp_path / version}"
        return " ".join(run("cmake", *flags, status=status).stderr.split())

    assert re.search(r"NCCL 2.9.9 in \S+ is too old; install NCCL 2.27.3", configure("2.9.9", 1))
    assert "too old" in configure("2.27.2", 1)
    configure("2.27.3", 0)


@needs_nvcc
def test_gpt2_links_and_says_that_it_needs_a_gpu(tmp_path):
    executable = build(
        "gpt2",
        tmp_path / "train",
        *("--set", "vocab=50304", "--mesh", "batch:2,model:2"),
        *("--target", "cuda", "--arch", "sm_90", "--precision", "bf16"),
    )
    libraries = run("readelf", "--dynamic", executable).stdout
    assert "libnccl" not in libraries
    run_path = re.search(r"runpath: \[(.*)\]", libraries)[1].split(":")
    assert any(Path(folder, "libnccl.so.2").exists() for folder in run_path)
    assert "libcublasLt" in libraries

    no_gpus = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = run(executable, "--data", "synthetic", "--steps", 1, status=1, env=no_gpus)
    [line] = result.stderr.splitlines()
    assert line.startswith("error:")
    assert "GPU" in line
    assert result.stdout == ""
