"""Starts an executable's ranks on this host: under mpirun, or with torchrun's variables."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support.commands import DEADLINE_SECONDS

# Open MPI is kept to loopback and shared memory.
MPIRUN = (
    *("mpirun", "--allow-run-as-root", "--oversubscribe"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
)


def torchrun_variables(rank: int, size: int) -> dict[str, object]:
    return {
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": rank,
        "LOCAL_WORLD_SIZE": size,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
    }


def wait_until(condition: Callable[[], object]):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid: int) -> bool:
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


class Job(contextlib.AbstractContextManager):
    """Processes with one log, which work in `folder` and do not outlive the `with`."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.processes: list[subprocess.Popen] = []
        self.log_file, name = tempfile.mkstemp(prefix="log-", dir=folder)
        self.log_path = Path(name)

    def start(self, *command, variables=None, cwd=None):
        variables = {"TMPDIR": self.folder, **(variables or {})}
        process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            stdout=self.log_file,
            stderr=self.log_file,
        )
        self.processes.append(process)
        return self

    def launch(self, launcher: str, size: int, *command):
        if launcher == "mpirun":
            # Open MPI's sockets need a short path.
            return self.start(*MPIRUN, "--mca", "orte_tmpdir_base", "/tmp", "-np", size, *command)
        for rank in range(size):
            self.start(*command, variables=torchrun_variables(rank, size))
        return self

    def ranks(self) -> dict[int, int]:
        """The process id of each rank that is running."""
        found = {}
        for process in self.processes:
            if process.poll() is not None:
                continue
            with contextlib.suppress(OSError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                for pid in map(int, children.split() or [str(process.pid)]):
                    for variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                        name, _, value = variable.partition(b"=")
                        if name in (b"RANK", b"OMPI_COMM_WORLD_RANK"):
                            found[int(value)] = pid
        return found

    def wait(self, status: int = 0) -> str:
        """Fails the test unless all exit with `status`. Returns the log."""
        statuses = [process.wait(DEADLINE_SECONDS) for process in self.processes]
        assert set(statuses) == {status}, f"{statuses}\n{self.log}"
        return self.log

    def logged_steps(self) -> int:
        """Of a job that was given `--metrics metrics.jsonl`."""
        metrics = self.folder / "metrics.jsonl"
        return metrics.read_bytes().count(b"\n") if metrics.exists() else 0

    def wait_for_steps(self, count=3):
        """Fails the test if a process ends first."""

        def has_steps():
            assert all(process.poll() is None for process in self.processes), self.log
            return self.logged_steps() >= count

        wait_until(has_steps)

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def errors(self) -> list[str]:
        return re.findall(r"^error: (.*)", self.log, re.MULTILINE)

    def error(self) -> str:
        """The first error. The others must be the same, but for what each rank says of itself."""
        errors = self.errors()
        reasons = {re.sub(r"^rank \d+ on \S+: |(;|, or) rank \d.*", "", error) for error in errors}
        assert len(reasons) == 1, self.log
        return errors[0]

    def __exit__(self, *_):
        for pid in self.ranks().values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            process.terminate()
            process.wait()
        os.close(self.log_file)
