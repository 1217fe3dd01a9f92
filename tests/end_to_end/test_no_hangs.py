"""Whatever happens to one rank, the job ends in time, and every other says which it was.

Ranks under mpirun use MPI, and those with torchrun's variables use Gloo.
"""

import fcntl
import os
import re
import signal
import time

import pytest
from support.commands import run
from support.launchers import Job, is_alive, torchrun_variables, wait_until
from support.reference import BATCH, MESHES, MODEL

TIMEOUT = 8
FOREVER = "--data", "synthetic", "--steps", 10**9, "--lr", 0, "--timeout", TIMEOUT
COLLECTIVE = r"(all_reduce|all_gather|reduce_scatter) over (batch|model)"


@pytest.fixture
def executable(gpt2):
    return gpt2(*MODEL, "--optimizer", "adamw", *MESHES["batch-and-model"])


@pytest.mark.parametrize(("launcher", "victim"), [("mpirun", 2), ("torchrun", 2), ("torchrun", 0)])
@pytest.mark.parametrize(
    ("blow", "words"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "stopped responding")]
)
def test_killed_or_stopped_rank(executable, tmp_path, launcher, victim, blow, words):
    flags = *FOREVER, "--metrics", "metrics.jsonl"
    with Job(tmp_path).launch(launcher, 4, executable, *flags) as job:
        job.wait_for_steps()
        others = job.ranks()
        os.kill(others.pop(victim), blow)
        start = time.monotonic()
        wait_until(lambda: not any(map(is_alive, others.values())))
        assert time.monotonic() - start < TIMEOUT
        if launcher == "torchrun":
            job.processes[victim].kill()
        assert all(process.wait() != 0 for process in job.processes)
        assert re.match(rf"rank {victim} on \S+ {words}.* {COLLECTIVE}", job.error())
        if launcher == "torchrun":
            assert len(job.errors()) == len(others)


def test_survivors_speak_when_the_first_and_last_rank_die(executable, tmp_path):
    flags = *FOREVER, "--metrics", "metrics.jsonl"
    with Job(tmp_path).launch("torchrun", 4, executable, *flags) as job:
        job.wait_for_steps()
        # Or else it might report the first death before its own.
        job.processes[3].send_signal(signal.SIGSTOP)
        job.processes[0].kill()
        job.processes[3].kill()
        assert [job.processes[rank].wait() for rank in (1, 2)] == [1, 1]
        assert len(job.errors()) == 2
        for error in job.errors():
            assert re.match(rf"rank [03] on \S+ died.* {COLLECTIVE}", error)


@pytest.mark.parametrize("absent", [0, 2])
def test_rank_that_never_arrives_in_the_folder(executable, tmp_path, absent):
    with Job(tmp_path) as job:
        for rank in {0, 1, 2, 3} - {absent}:
            job.start(executable, *FOREVER, "--timeout", 4, variables=torchrun_variables(rank, 4))
        job.wait(1)
        assert job.error().startswith(f"rank {absent} never arrived")
        assert len(job.errors()) == 3


def test_rank_that_never_starts_mpi(executable, tmp_path):
    third_and_fourth = ":", "-np", 1, "sleep", 600, ":", "-np", 1, executable, *FOREVER
    with Job(tmp_path).launch("mpirun", 2, executable, *FOREVER, *third_and_fourth) as job:
        job.wait(1)
        assert job.error().startswith("rank 2 never arrived")


def test_rank_that_is_alive_but_blocked(executable, tmp_path):
    os.mkfifo(tmp_path / "unread")
    pipe = os.open(tmp_path / "unread", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    flags = *FOREVER, "--timeout", 4, "--metrics", "unread"
    with os.fdopen(pipe), Job(tmp_path).launch("torchrun", 4, executable, *flags) as job:
        job.wait(1)
        assert re.match(rf"rank 0 on \S+ stalled.* waiting in {COLLECTIVE}", job.error())


def test_rank_that_is_stuck_but_busy(executable, tmp_path):
    # The first call is the rendezvous's, and the second the save's.
    (tmp_path / "spin.c").write_text(
        "int calls; int fsync(int f) { while (calls) {} return calls++; }"
    )
    run("cc", "-shared", "-fPIC", tmp_path / "spin.c", "-o", tmp_path / "spin.so")
    flags = *FOREVER, "--steps", 1, "--timeout", 4, "--save", "saved"
    with Job(tmp_path) as job:
        for rank in range(4):
            spin = {"LD_PRELOAD": tmp_path / "spin.so"} if rank == 0 else {}
            job.start(executable, *flags, variables=torchrun_variables(rank, 4) | spin)
        job.wait(1)
        assert re.match(r"rank 0 on \S+ stalled", job.error())


def test_rank_whose_data_is_truncated(executable, tmp_path):
    rows = tmp_path / "rows.safetensors"
    rows.write_bytes(BATCH.read_bytes())
    flags = "--steps", 10**9, "--lr", 0, "--metrics", "metrics.jsonl"
    with Job(tmp_path) as job:
        for rank in range(4):
            data = "--data", rows if rank == 2 else BATCH
            job.start(executable, *data, *flags, variables=torchrun_variables(rank, 4))
        job.wait_for_steps()
        os.truncate(rows, 0)
        job.wait(1)
        assert re.match(r"rank 2 on \S+: bus error", job.errors()[0])


def test_rank_that_cannot_read_its_data(executable, tmp_path):
    (tmp_path / "rows.safetensors").symlink_to(BATCH)
    (tmp_path / "elsewhere").mkdir()
    with Job(tmp_path) as job:
        for rank in range(4):
            job.start(
                *(executable, "--data", "rows.safetensors"),
                variables=torchrun_variables(rank, 4),
                cwd=tmp_path / "elsewhere" if rank == 2 else tmp_path,
            )
        job.wait(1)
        assert re.match(r"rank 2\b.*rows.safetensors", job.error())
        assert len(job.errors()) == 4


def test_job_that_is_suspended_as_a_whole_goes_on(executable, tmp_path):
    flags = *FOREVER, "--timeout", 4, "--metrics", "metrics.jsonl"
    with Job(tmp_path).launch("torchrun", 4, executable, *flags) as job:
        job.wait_for_steps()
        for process in job.processes:
            process.send_signal(signal.SIGSTOP)
        time.sleep(4)
        steps = job.logged_steps()
        for process in job.processes:
            process.send_signal(signal.SIGCONT)
        time.sleep(1)
        job.wait_for_steps(steps + 3)


@pytest.mark.parametrize("launcher", ["mpirun", "torchrun"])
def test_status_after_a_signal_survives(executable, tmp_path, launcher):
    flags = *FOREVER, "--metrics", "metrics.jsonl", "--checkpoint-dir", "checkpoints"
    with Job(tmp_path).launch(launcher, 4, executable, *flags) as job:
        job.wait_for_steps()
        os.kill(job.ranks()[1], signal.SIGUSR1)
        assert "error: " not in job.wait(75)
