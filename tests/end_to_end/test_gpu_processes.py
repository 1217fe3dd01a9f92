"""One process for each emulated GPU, over NCCL and over NCCL mixed with the host's back ends."""

import os
import shutil
import signal

import pytest
from support.commands import run
from support.cuda import build_emulated, needs_nvcc
from support.launchers import Job, torchrun_variables
from support.reference import LIKE_REFERENCE, MESHES, MODEL, assert_job_matches_reference

pytestmark = needs_nvcc
GRAPHS_OFF = "CUDA graphs are off"


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulated") / "train"
    return build_emulated("gpt2", path, *MODEL, *MESHES["batch-and-model"])


def start_ranks(job: Job, gpus: list[str], *command):
    """Rank r sees the GPUs in `gpus[r]`."""
    for rank, visible in enumerate(gpus):
        variables = torchrun_variables(rank, len(gpus)) | {"MESHC_EMULATOR_GPUS": visible}
        job.start(*command, variables=variables)


def test_nccl_matches_reference(executable, tmp_path):
    with Job(tmp_path).launch("mpirun", 4, executable, *LIKE_REFERENCE) as job:
        assert_job_matches_reference(job)
        assert GRAPHS_OFF not in job.log
    assert not list(tmp_path.glob("meshc-emulator-*"))


def test_mixed_back_ends_match_reference(executable, tmp_path):
    flags = *LIKE_REFERENCE, "--backend", "model=nccl,batch=mpi"
    with Job(tmp_path).launch("mpirun", 4, executable, *flags) as job:
        assert_job_matches_reference(job)
        assert job.log.count(GRAPHS_OFF) == 1


def test_doctor_tries_each_collective_where_ranks_see_one_gpu_each(executable, tmp_path):
    with Job(tmp_path) as job:
        flags = "--doctor", "--backend", "model=nccl,batch=gloo"
        start_ranks(job, ["3", "2", "1", "0"], executable, *flags)
        log = job.wait()
    rows = [line.split() for line in log.splitlines() if "emulated GPU" in line]
    assert [(row[0], row[-1]) for row in rows] == [
        (str(rank), f"ffff:0{3 - rank}:00.0") for rank in range(4)
    ]
    for text in ("NCCL 2.", "model:2 on nccl", "batch:2 on gloo", "gave the right values"):
        assert text in log
    # The emulator's one communicator, with one peer, and cuBLASLt's workspace.
    assert "Beside the arena, 1.11 GiB" in log


def without_nccl(executable, folder):
    """The loader looks beside an emulated executable first, and gives up at an empty file."""
    (folder / "libnccl.so.2").touch()
    return shutil.copy(executable, folder / "without-nccl")


def test_one_gpu_needs_no_nccl(tmp_path):
    built = build_emulated("gpt2", tmp_path / "train", *MODEL, "--mesh", "batch:1,model:1")
    executable = without_nccl(built, tmp_path)
    with Job(tmp_path).start(executable, *LIKE_REFERENCE) as job:
        assert_job_matches_reference(job)
    assert "NCCL not used" in run(executable, "--doctor").stdout


def test_several_gpus_need_nccl_unless_the_host_carries_their_data(executable, tmp_path):
    executable = without_nccl(executable, tmp_path)
    [line] = run(executable, "--data", "synthetic", status=1).stderr.splitlines()
    assert "need NCCL, which cannot be loaded" in line
    assert "install NCCL 2.27.3 or later, and put its folder in LD_LIBRARY_PATH" in line
    with Job(tmp_path).launch("mpirun", 4, executable, *LIKE_REFERENCE, "--backend", "mpi") as job:
        assert_job_matches_reference(job)


def test_more_ranks_than_gpus_are_refused(executable, tmp_path):
    with Job(tmp_path) as job:
        start_ranks(job, ["0,1,2"] * 4, executable, "--data", "synthetic")
        job.wait(1)
        assert "ranks 0 and 3 would share the GPU" in job.error()


def test_stopped_rank_ends_those_that_wait_in_a_graph(executable, tmp_path):
    flags = "--data", "synthetic", "--steps", 10**6, "--metrics", "metrics.jsonl", "--timeout", 5
    with Job(tmp_path) as job:
        start_ranks(job, ["0,1,2,3"] * 4, executable, *flags)
        job.wait_for_steps(2)  # From then on, the graph is replayed.
        os.kill(job.processes[2].pid, signal.SIGSTOP)
        assert [job.processes[rank].wait(60) for rank in (0, 1, 3)] == [1, 1, 1]
        assert "rank 2" in job.error()
        assert "all_reduce over" in job.error()
