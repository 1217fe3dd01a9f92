#!/usr/bin/env python3
"""Times the CUDA build of GPT-2 124M for each architecture, and reads ptxas's report of it."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import parser_with_meshc


def main() -> None:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("--precision", nargs="+", default=["bf16", "f16", "f32"])
    parser.add_argument("--arch", nargs="+", default=["sm_80", "sm_90", "sm_100"])
    args = parser.parse_args()
    spilling = False
    for precision in args.precision:
        for arch in args.arch:
            with tempfile.TemporaryDirectory() as folder:
                seconds, report = build(args.meshc, precision, arch, Path(folder))
            registers = [int(count) for count in re.findall(r"Used (\d+) registers", report)]
            spilled = sum(int(count) for count in re.findall(r"(\d+) bytes spill", report))
            print(
                f"{precision:<5}{arch:<7}{seconds:5.1f} s  {len(registers)} kernels, "
                f"at most {max(registers)} registers, {spilled} bytes spilled"
            )
            spilling |= spilled > 0
    sys.exit("error: a kernel spills registers" if spilling else 0)


def build(meshc: Path, precision: str, arch: str, folder: Path) -> tuple[float, str]:
    command = [str(meshc), "build", "gpt2", "--set", "vocab=50304,batch=16"]
    command += ["--precision", precision, "--target", "cuda", "--arch", arch]
    # meshc shows nvcc's output only on failure, so nvcc is asked to keep its PTX.
    environment = os.environ | {"NVCC_APPEND_FLAGS": f"--keep --keep-dir={folder}"}
    start = time.perf_counter()
    subprocess.run([*command, "-o", folder / "train"], check=True, env=environment)
    seconds = time.perf_counter() - start
    assemble = ["ptxas", "--verbose", f"--gpu-name={arch}", "program.ptx"]
    return seconds, subprocess.run(
        assemble, check=True, cwd=folder, capture_output=True, text=True
    ).stderr


if __name__ == "__main__":
    main()
