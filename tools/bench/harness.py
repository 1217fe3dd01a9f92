"""What the scripts that measure the compiler share."""

import argparse
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float


def compiler(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} does not exist; run tools/setup")
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser_with_meshc(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    ours = str(ROOT / "build/bin/meshc")
    parser.add_argument("--meshc", type=compiler, default=ours, help="default: this checkout's")
    return parser


def measure(command: list[str], expected_status: int = 0) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        assert child.stderr is not None
        diagnostics = child.stderr.read().decode()
        # Only wait4 gives the usage of this one process and of those that it starts.
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if child.returncode != expected_status:
        sys.exit(f"{diagnostics}error: {shlex.join(command)} gave status {child.returncode}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
