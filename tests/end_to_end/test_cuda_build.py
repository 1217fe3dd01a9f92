"""nvcc builds and links a full-size model, with no GPU present."""

import os
import sys

from support.commands import build, run
from support.cuda import needs_nvcc
from support.paths import MESHC, ROOT


def test_a_step_stays_within_its_launches_and_bytes():
    run(sys.executable, ROOT / "tools/bench/gpu_traffic.py", "--meshc", MESHC)


@needs_nvcc
def test_gpt2_links_and_says_that_it_needs_a_gpu(tmp_path):
    executable = build(
        "gpt2",
        tmp_path / "train",
        *("--set", "vocab=50304", "--mesh", "batch:2,model:2"),
        *("--target", "cuda", "--arch", "sm_90", "--precision", "bf16"),
    )
    libraries = run("readelf", "--dynamic", executable).stdout
    assert "libnccl" in libraries
    assert "libcublasLt" in libraries

    no_gpus = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = run(executable, "--data", "synthetic", "--steps", 1, status=1, env=no_gpus)
    [line] = result.stderr.splitlines()
    assert line.startswith("error:")
    assert "GPU" in line
    assert result.stdout == ""
