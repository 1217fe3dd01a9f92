"""Starts programs, reads their JSON lines, and says why they failed."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BENCH)}
# Only a hang is silent for this long.
SILENT_SECONDS = 900

Command = list[str | Path]


class Failure(Exception):
    """What went wrong, in one line."""


def run(command: Command, standard_input: str = "") -> None:
    """Runs a program, whose output joins the progress on standard error."""
    done = subprocess.run(
        command, input=standard_input, text=True, stdout=sys.stderr, env=ENVIRONMENT
    )
    if done.returncode != 0:
        raise Failure(f"{shlex.join(map(str, command))} ended with status {done.returncode}")


def find_python(given: Path | None) -> Path:
    """The peers' interpreter, which is installed unless one is given."""
    root = BENCH.parent.parent
    environment = root / "build/bench-venv"
    if given is None:
        run([root / "tools/scripts/make-venv", environment, BENCH / "requirements.txt"])
    return given or environment / "bin/python"


def output_of(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise failure(done.returncode, done.stderr)
    return done.stdout


def failure(status: int, log: str) -> Failure:
    """Shows the whole log, and keeps its most telling line."""
    print(log, end="", file=sys.stderr)
    lines = log.strip().splitlines()
    errors = [line for line in lines if "error" in line.lower()]
    ending = f"status {status}" if status >= 0 else f"signal {-status}"
    return Failure(": ".join([ending, *(errors or lines)[-1:]]))


class Process:
    """A running program, which leads a process group so that its children end with it."""

    def __init__(self, command: Command, variables: dict[str, str]) -> None:
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.started = time.perf_counter()
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env=ENVIRONMENT | variables,
            start_new_session=True,
        )

    def age(self) -> float:
        return time.perf_counter() - self.started

    def send(self, number: int) -> None:
        assert self.child.stdin
        # If it has died, the next read says why.
        with suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), b"%d\n" % number)

    def read(self) -> Any:
        """The next JSON object. Libraries print other lines among them."""
        assert self.child.stdout
        deadline = threading.Timer(SILENT_SECONDS, self.kill)
        deadline.start()
        try:
            for line in self.child.stdout:
                if line.startswith("{"):
                    return json.loads(line)
            raise self.failure()
        finally:
            deadline.cancel()

    def failure(self) -> Failure:
        status = self.child.wait()
        self.log.seek(0)
        return failure(status, self.log.read())

    def finish(self) -> int:
        """Waits for it to succeed, and gives its peak resident bytes."""
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if status != 0:
            raise self.failure()
        return usage.ru_maxrss * 1024

    def kill(self) -> None:
        if self.child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)

    def close(self) -> None:
        with self.child, self.log:
            self.kill()
