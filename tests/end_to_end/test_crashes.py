"""Neither SIGKILL nor a full disk loses a checkpoint. MESHC_KILLS=200 kills more often."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from support.commands import DEADLINE_SECONDS, build, run, write_model
from support.compare import assert_tensors_identical
from support.launchers import MPIRUN
from support.training import read_weights

from end_to_end.resumable import MODEL, SQUARE, Resumable

KILLS = int(os.environ.get("MESHC_KILLS", "6"))
# More than the checkpoints that are kept, so that kills also fall while one is removed.
STEPS = 7
OWN_MOUNTS = "unshare", "--map-root-user", "--mount"


def stop_during_a_save(job: Resumable, first: subprocess.Popen) -> bool:
    """Suspends rank 0, which publishes checkpoints, while one is unfinished. False if it ends."""
    while first.poll() is None:
        if any(job.checkpoints.glob(".unfinished-*")):
            first.send_signal(signal.SIGSTOP)
            if first.returncode is not None:
                break
            os.waitid(os.P_PID, first.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if any(job.checkpoints.glob(".unfinished-*")):
                return True
            first.send_signal(signal.SIGCONT)
        time.sleep(0.0002)
    return False


@pytest.mark.parametrize(
    ("launcher", "wanted"), [(None, KILLS), ("torchrun", KILLS // 3)], ids=["alone", "one-rank"]
)
def test_a_killed_job_resumes_to_the_same_losses(gpt2, launcher, wanted, tmp_path):
    executable = gpt2(*MODEL, *SQUARE)
    unbroken = Resumable(tmp_path / "unbroken")
    with unbroken.start(launcher, executable, STEPS, every=1) as running:
        unbroken.await_step(1, running)
        start = time.monotonic()
        running.wait()
    seconds_per_step = (time.monotonic() - start) / STEPS
    chance = random.Random(0)
    kills = during_a_save = 0
    # A job that ends before its kill does not count.
    for _ in range(10 * wanted):
        if kills == wanted:
            break
        job = Resumable(tmp_path / "killed")
        with job.start(launcher, executable, STEPS, every=1) as running:
            # A rank that dies before the others have met it would cost them the whole --timeout.
            job.await_step(chance.randint(1 if launcher else 0, STEPS), running)
            # Every other kill is aimed at a save, which chance alone may always miss.
            if kills % 2 == 0:
                caught = stop_during_a_save(job, running.processes[0])
            else:
                caught = False
                time.sleep(chance.uniform(0, seconds_per_step))
            chance.choice(running.processes).kill()
            running.processes[0].send_signal(signal.SIGCONT)
            statuses = [process.wait(DEADLINE_SECONDS) for process in running.processes]
        killed = -signal.SIGKILL in statuses
        kills += killed
        during_a_save += killed and caught
        if caught and not launcher:
            assert any(job.checkpoints.glob(".unfinished-*"))
        # A small checkpoint is published before the next step starts.
        published = [int(path.name[5:]) for path in job.checkpoints.glob("step-*")]
        assert max(published, default=0) >= job.logged_steps() - 1
        with job.start(launcher, executable, STEPS) as running:
            assert "damaged" not in running.wait()
        job.assert_identical(unbroken)
        assert not any(job.checkpoints.glob(".unfinished-*"))
        shutil.rmtree(job.folder)
    assert kills == wanted
    assert during_a_save >= wanted / 2


@pytest.fixture
def in_own_mounts(tmp_path):
    """The start of a command that runs in a mount namespace of this test's."""
    trial = run(*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", tmp_path, status=None)
    if trial.returncode != 0:
        pytest.skip(f"cannot mount a small disk: {trial.stderr.strip()}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*OWN_MOUNTS, "cat"], bufsize=0, **pipes) as holder:
        holder.stdin.write(b"\n")
        assert holder.stdout.readline() == b"\n"
        yield "nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"


def test_a_full_disk_leaves_the_last_checkpoint_whole(gpt2, in_own_mounts, tmp_path):
    executable = gpt2(*MODEL, *SQUARE)
    unbroken = Resumable(tmp_path / "unbroken").train(executable, steps=STEPS)
    size = sum(path.stat().st_size for path in unbroken.checkpoints.glob("step-*/*"))
    job = Resumable(tmp_path / "cramped")
    job.checkpoints.mkdir(parents=True)

    def mount(options: str):
        run(*in_own_mounts, "mount", "-t", "tmpfs", "-o", options, "tmpfs", job.checkpoints)

    mount(f"size={size * 3 // 2}")
    flags = job.flags(STEPS, "--checkpoint-every", 2, "--checkpoint-keep", 1)
    assert "No space left on device" in run(*in_own_mounts, executable, *flags, status=1).stderr
    left = run(*in_own_mounts, "ls", "-A", job.checkpoints).stdout
    assert left.split() == [".lock", "step-00000002"]

    mount(f"remount,size={size * 3}")
    assert "resuming after step 2" in run(*in_own_mounts, executable, *flags).stderr
    job.assert_identical(unbroken)


# A disk that takes a large checkpoint only once the job has logged two more steps.
WAITING_DISK = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int sync_file_range(int file, long first, long bytes, unsigned flags) {
  for (int lines = 0; lines < 4; usleep(1000)) {
    FILE* metrics = fopen(getenv("METRICS"), "r");
    lines = 0;
    for (int letter; (letter = fgetc(metrics)) != EOF;) lines += letter == '\n';
    fclose(metrics);
  }
  return 0;
}
"""
# It diverges at step 5.
LARGE = """
  Dim batch{"batch", 4}, wide{"wide", 6000000};
  Tensor w = m.parameter("w", {wide}, normal(1)), clock = m.parameter("clock", {}, zeros());
  Tensor late = stop_gradient(log(0.35 + clock));
  m.minimize(mean(square(w)) + clock + 0 * (late + mean(m.input("x", {batch}))));
  m.layout("wide:x");"""


@pytest.mark.parametrize("launcher", [(), (*MPIRUN, "-np", 2)], ids=["alone", "mpirun"])
def test_training_goes_on_while_a_checkpoint_is_written(launcher, tmp_path):
    (tmp_path / "disk.c").write_text(WAITING_DISK)
    run("cc", "-shared", "-fPIC", tmp_path / "disk.c", "-o", tmp_path / "disk.so")
    executable = build(
        write_model(tmp_path / "large.cc", LARGE), tmp_path / "train", "--mesh", "x:2"
    )
    metrics, job = tmp_path / "metrics.jsonl", ("--checkpoint-dir", tmp_path / "job")
    flags = "--data", "synthetic", "--lr", 0.1, "--clip-norm", 0
    slow = "env", f"LD_PRELOAD={tmp_path / 'disk.so'}", f"METRICS={metrics}", executable
    ended = run(
        *launcher,
        *slow,
        *flags,
        *job,
        "--metrics",
        metrics,
        "--checkpoint-every",
        2,
        "--steps",
        9,
        status=1,
    )
    assert "not finite at step 5" in ended.stderr
    assert sorted(path.name[-1] for path in (tmp_path / "job").glob("step-*")) == ["2", "4"]

    run(executable, *job, "--steps", 0, "--save", tmp_path / "resumed")
    run(executable, *flags, "--steps", 4, "--save", tmp_path / "unbroken")
    assert_tensors_identical(*(read_weights(tmp_path / name) for name in ("resumed", "unbroken")))
