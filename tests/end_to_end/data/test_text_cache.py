"""A job tokenizes once, into a private cache."""

import shutil
import sys

import pytest
from support.commands import build, run
from support.launchers import Job, torchrun_variables

from . import files
from .conftest import TINY
from .files import examples, json_lines


@pytest.fixture
def flags(gpt, tmp_path, monkeypatch):
    monkeypatch.setenv("MESHC_CACHE_DIR", str(tmp_path / "cache"))
    path = json_lines(tmp_path / "it's $d.jsonl", [{"prompt": "w11 ", "completion": "w12"}])
    return "--data", path, "--tokenizer", files.tokenizer(tmp_path / "tokenizer")


def test_the_cache_is_keyed_by_content(gpt, flags, tmp_path, monkeypatch):
    moved = shutil.copy(gpt, tmp_path / "moved")
    first = examples(moved, 1, *flags)
    [cache] = (tmp_path / "cache").iterdir()
    assert cache.stat().st_mode & 0o777 == 0o700

    monkeypatch.setenv("MESHC_PYTHON", str(tmp_path / "absent"))
    copy = shutil.copy(flags[1], tmp_path / "copy.jsonl")
    assert examples(gpt, 1, "--data", copy, *flags[2:]) == first
    for path in flags[1], flags[3] / "tokenizer.json":
        text = path.read_text()
        path.write_text(text.replace("w12", "w21"))
        assert "set MESHC_PYTHON" in run(gpt, *flags, status=1).stderr
        path.write_text(text)


def test_another_tokenizer_does_not_resume(gpt, flags, tmp_path):
    flags += "--checkpoint-dir", tmp_path / "checkpoints"
    run(gpt, *flags, "--steps", 1)
    (flags[3] / "tokenizer_config.json").write_text('{"eos_token": "[SEP]"}')
    assert "--tokenizer is " in run(gpt, *flags, "--steps", 2, status=1).stderr


@pytest.fixture(scope="session")
def two_devices(tmp_path_factory):
    return build("gpt2", tmp_path_factory.mktemp("two") / "train", "--set", TINY, "--devices", 2)


def python_that(folder, statement):
    """Runs the statement and then the helper, and logs that it has started."""
    python = folder / "python"
    python.write_text(
        f"#!{sys.executable}\nimport os, sys, time\nprint(file=open('starts', 'a'), flush=True)\n"
        f"{statement}\nos.execv(sys.executable, [sys.executable, *sys.argv[1:]])\n"
    )
    python.chmod(0o755)
    return python


def start_ranks(job, executable, flags, python, caches):
    for rank, cache in enumerate(caches):
        variables = torchrun_variables(rank, 2) | {"MESHC_PYTHON": python, "MESHC_CACHE_DIR": cache}
        job.start(executable, *flags, "--steps", 1, variables=variables)


def test_ranks_outwait_the_timeout_while_one_tokenizes(two_devices, flags, tmp_path):
    python = python_that(tmp_path, "for _ in range(500): time.sleep(0.01)")
    with Job(tmp_path) as job:
        start_ranks(job, two_devices, (*flags, "--timeout", 3), python, ["cache"] * 2)
        assert "tokenized 1 rows into 3 tokens" in job.wait()
    assert (tmp_path / "starts").read_text() == "\n"


def test_a_helper_that_is_stuck_does_not_hang_the_job(two_devices, flags, tmp_path):
    # It wakes once nobody reads its output.
    stuck = "import select; poll = select.poll(); poll.register(1, 0); poll.poll(); sys.exit()"
    with Job(tmp_path) as job:
        python = python_that(tmp_path, stuck)
        start_ranks(job, two_devices, (*flags, "--timeout", 2), python, ["cache"] * 2)
        assert "converting the data" in job.wait(status=1)


def test_a_host_with_another_cache_tokenizes_for_itself(two_devices, flags, tmp_path):
    with Job(tmp_path) as job:
        start_ranks(job, two_devices, flags, python_that(tmp_path, ""), ["one", "other"])
        job.wait()
    assert (tmp_path / "starts").read_text() == "\n\n"
