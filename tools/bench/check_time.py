#!/usr/bin/env python3
"""Times `meshc check` on a GPT-2 of 175 billion parameters, and on a user's source file.

The cases take turns, so that a drift in the machine's speed falls on all of them.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LARGE = "layers=96,d_model=12288,heads=96,length=2048,vocab=50304,batch=8192"


@dataclass
class Case:
    name: str
    arguments: list[str]
    status: int = 0
    seconds: list[float] = field(default_factory=list)
    peak_kib: int = 0

    def run(self, meshc: Path) -> None:
        command = [str(meshc), "check", *self.arguments]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            assert child.stderr is not None
            diagnostics = child.stderr.read().decode()
            # Only wait4 gives the peak of this one process and of the compiler that it starts.
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        self.seconds.append(time.perf_counter() - start)
        self.peak_kib = max(self.peak_kib, usage.ru_maxrss)
        if child.returncode != self.status:
            sys.exit(f"{diagnostics}error: {shlex.join(command)} gave status {child.returncode}")


def large_gpt2(devices: int, *more: str) -> list[str]:
    return ["gpt2", "--set", LARGE, "--devices", str(devices), "--model-parallelism", "8", *more]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11, help="runs of each case (default: 11)")
    parser.add_argument(
        "--meshc", type=Path, default=ROOT / "build/bin/meshc", help="default: this checkout's"
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not args.meshc.is_file():
        parser.error(f"{args.meshc} does not exist; run tools/setup")
    return args


def main() -> None:
    args = parse_arguments()
    few = Case("175B on 1,024 devices", large_gpt2(1024))
    many = Case("175B on 65,536 devices", large_gpt2(65536))
    cases = [
        few,
        many,
        Case("175B, 2 errors and fixes", large_gpt2(1024, "--set", "vocab=50257,batch=100"), 1),
        Case("two_layer.cc", [str(ROOT / "models/examples/two_layer.cc")]),
    ]
    for _ in range(args.rounds):
        for case in cases:
            case.run(args.meshc.resolve())

    print(f"meshc check, {args.rounds} runs each")
    for case in cases:
        median = statistics.median(case.seconds)
        spread = f"{min(case.seconds):.3f} to {max(case.seconds):.3f}"
        print(f"{case.name:<26}median {median:.3f} s  ({spread})  peak {case.peak_kib // 1024} MiB")
    ratio = statistics.median(many.seconds) / statistics.median(few.seconds)
    print(f"65,536 devices take {ratio:.2f} times as long as 1,024")


if __name__ == "__main__":
    main()
