"""A job that stops and resumes is the job that never stopped."""

import os
import signal

import pytest
from support.commands import run

from end_to_end.resumable import MODEL, MPIRUN, SQUARE, STEPS, STOPPED, WIDE, Resumable

ENDLESS = 10**9
PADDED = "--mesh", "model:3", "--layout", "vocab:model", "--pad", "vocab"


@pytest.fixture(scope="module")
def unbroken(gpt2, tmp_path_factory):
    return Resumable(tmp_path_factory.mktemp("unbroken")).train(gpt2(*MODEL, *SQUARE), steps=STEPS)


def test_bit_for_bit_on_the_same_mesh(gpt2, unbroken, tmp_path):
    job = Resumable(tmp_path)
    for steps in 1, 5, 7, STEPS:
        job.train(gpt2(*MODEL, *SQUARE), steps=steps)
    job.assert_identical(unbroken)


def test_on_other_meshes(gpt2, unbroken, tmp_path):
    job = Resumable(tmp_path)
    for mesh, steps in (SQUARE, 3), (WIDE, 7), (PADDED, 11), ((), STEPS):
        job.train(gpt2(*MODEL, *mesh), steps=steps)
    job.assert_close(unbroken)


def test_between_one_process_and_mpirun(gpt2, unbroken, tmp_path):
    job = Resumable(tmp_path)
    job.train(gpt2(*MODEL), steps=4)
    job.train(*MPIRUN, gpt2(*MODEL, *SQUARE), steps=9, every=2)
    job.train(gpt2(*MODEL, *WIDE), steps=STEPS)
    job.assert_close(unbroken)


def test_another_size_is_refused(gpt2, unbroken):
    other = gpt2(MODEL[0], MODEL[1].replace("heads=4", "heads=2"))
    refusal = run(other, *unbroken.flags(STEPS + 1), status=1).stderr
    assert "n_head is 4 there and 2 here" in refusal


@pytest.mark.parametrize(
    ("launcher", "signals"),
    [
        (None, {0: signal.SIGTERM}),
        ("mpirun", {2: signal.SIGUSR1}),
        ("torchrun", {3: signal.SIGTERM, 1: signal.SIGUSR1}),
    ],
    ids=["alone", "mpirun", "gloo"],
)
def test_a_signal_to_some_ranks_saves_and_stops_all(gpt2, launcher, signals, tmp_path):
    executable = gpt2(*MODEL, *SQUARE)
    job = Resumable(tmp_path / "stopped")
    with job.start(launcher, executable, ENDLESS) as running:
        job.await_step(3, running)
        assert "another job" in run(executable, *job.flags(ENDLESS), status=1).stderr
        pids = running.ranks() if launcher else {0: running.processes[0].pid}
        for rank, number in signals.items():
            os.kill(pids[rank], number)
        running.wait(STOPPED)
    stopped = job.logged_steps()
    assert [path.name for path in job.checkpoints.glob("step-*")] == [f"step-{stopped:08}"]
    unbroken = Resumable(tmp_path / "unbroken")
    for each in job, unbroken:
        with each.start(launcher, executable, stopped + 3) as running:
            running.wait()
    job.assert_identical(unbroken)
