"""Runs programs under a deadline, with their output in a log."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]
Variables = Mapping[str, str]

SHOWN_LINES = 8


class Failure(Exception):
    """Its text says what went wrong."""


def execute(
    command: Command,
    log: Path,
    seconds: float,
    copies: Sequence[Variables] = ({},),
    folder: Path | None = None,
) -> None:
    """Runs a copy of the command for each set of variables, all at once."""
    deadline = time.monotonic() + seconds
    processes: list[subprocess.Popen[bytes]] = []
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as output:
        print("$", shlex.join(map(str, command)), file=output, flush=True)
        try:
            for variables in copies:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=folder,
                    env={**os.environ, **variables},
                    start_new_session=True,
                )
                processes.append(process)
            statuses = [process.wait(deadline - time.monotonic()) for process in processes]
            if not any(statuses):
                return
            problem = f"ended with status {max(statuses, key=abs)}"
        except subprocess.TimeoutExpired:
            problem = f"took over {seconds:.0f} s"
        except OSError as error:
            problem = f"did not start: {error.strerror}"
        finally:
            for process in processes:
                if process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
    last_lines = log.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
    raise Failure("\n    ".join([f"{Path(command[0]).name} {problem}", *last_lines]))
