"""Neither SIGKILL nor a full disk loses a checkpoint. MESHC_KILLS=200 kills more often."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from support.commands import run

from end_to_end.resumable import MODEL, SQUARE, Job

KILLS = int(os.environ.get("MESHC_KILLS", "6"))
# More than the checkpoints that are kept, so that kills also fall while one is removed.
STEPS = 7
OWN_MOUNTS = "unshare", "--map-root-user", "--mount"


def test_a_killed_job_resumes_to_the_same_losses(gpt2, tmp_path):
    executable = gpt2(*MODEL, *SQUARE)
    start = time.monotonic()
    unbroken = Job(tmp_path / "unbroken").train(executable, steps=STEPS, every=1)
    seconds_per_step = (time.monotonic() - start) / STEPS
    moments = random.Random(0)
    kills = during_a_save = 0
    while kills < KILLS:
        job = Job(tmp_path / "killed")
        with job.running(executable, steps=STEPS, every=1) as process:
            job.await_step(moments.randint(0, STEPS), process)
            time.sleep(moments.uniform(0, seconds_per_step))
            process.kill()
            kills += process.wait() == -signal.SIGKILL
        during_a_save += any(job.checkpoints.glob(".unfinished-*"))
        # A step's checkpoint is published before the next step starts.
        published = [int(path.name[5:]) for path in job.checkpoints.glob("step-*")]
        assert max(published, default=0) >= job.logged_steps() - 1
        job.train(executable, steps=STEPS).assert_identical(unbroken)
        assert not any(job.checkpoints.glob(".unfinished-*"))
        shutil.rmtree(job.folder)
    print(f"{during_a_save} of {kills} kills fell during a save")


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
    unbroken = Job(tmp_path / "unbroken").train(executable, steps=STEPS)
    size = sum(path.stat().st_size for path in unbroken.checkpoints.glob("step-*/*"))
    job = Job(tmp_path / "cramped")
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
