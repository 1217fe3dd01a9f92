"""One executable gives the reference's results under every launcher and back end."""

import os
import re
import socket
import stat
from pathlib import Path

import pytest
from support.commands import run
from support.launchers import Job, torchrun_variables, wait_until
from support.reference import LIKE_REFERENCE, MESHES, MODEL, assert_job_matches_reference

FOREVER = "--data", "synthetic", "--steps", 10**9, "--lr", 0, "--metrics", "metrics.jsonl"


@pytest.fixture
def executable(gpt2):
    return gpt2(*MODEL, "--optimizer", "adamw", *MESHES["batch-and-model"])


@pytest.mark.parametrize("backend", [(), ("--backend", "model=gloo,batch=mpi")], ids=str)
def test_mpirun(executable, tmp_path, backend):
    with Job(tmp_path).launch("mpirun", 4, executable, *LIKE_REFERENCE, *backend) as job:
        assert_job_matches_reference(job)


def test_torchrun_variables_leave_master_port_alone(executable, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as agent, Job(tmp_path) as job:
        for rank in range(4):
            variables = torchrun_variables(rank, 4) | {"MASTER_PORT": agent.getsockname()[1]}
            job.start(executable, *LIKE_REFERENCE, variables=variables)
        assert_job_matches_reference(job)
        agent.setblocking(False)
        with pytest.raises(BlockingIOError):
            agent.accept()
    (folder,) = tmp_path.glob(".meshc-ranks-*")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "names",
    [
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"),
        ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ],
    ids=["srun", "mpich"],
)
def test_variables_of_other_launchers(executable, tmp_path, names):
    with Job(tmp_path) as job:
        for rank in range(4):
            variables = dict(zip(names, (rank, 4, 4), strict=True))
            job.start(executable, *LIKE_REFERENCE, variables=variables)
        assert_job_matches_reference(job)


def test_sbatch_without_srun_runs_alone(executable, tmp_path):
    variables = {"SLURM_PROCID": 0, "SLURM_NTASKS": 4, "SLURM_JOB_ID": 7}
    with Job(tmp_path).start(executable, *LIKE_REFERENCE, variables=variables) as job:
        assert_job_matches_reference(job)


@pytest.fixture
def two_hosts():
    """Network namespaces that reach only each other."""
    hosts = [f"meshc-{os.getpid()}-{i}" for i in range(2)]
    try:
        for host in hosts:
            if (made := run("ip", "netns", "add", host, status=None)).returncode != 0:
                pytest.skip(f"this user may not create network namespaces: {made.stderr}")
        wire = "wire", "type", "veth", "peer", "wire", "netns", hosts[1]
        run("ip", "-n", hosts[0], "link", "add", *wire)
        for i, host in enumerate(hosts):
            run("ip", "-n", host, "address", "add", f"10.0.0.{i + 1}/24", "dev", "wire")
            for link in ("lo", "wire"):
                run("ip", "-n", host, "link", "set", link, "up")
        wait_until(lambda: all("state UP" in run("ip", "-n", h, "link").stdout for h in hosts))
        yield hosts
    finally:
        for host in hosts:
            run("ip", "netns", "delete", host, status=None)


def test_two_network_namespaces(executable, tmp_path, two_hosts):
    # Rank 0 is not on the host that MASTER_ADDR names, as happens under srun.
    placement = {"MASTER_ADDR": "10.0.0.2", "LOCAL_WORLD_SIZE": 2}
    with Job(tmp_path) as job:
        for rank in range(4):
            variables = torchrun_variables(rank, 4) | placement | {"LOCAL_RANK": rank % 2}
            inside = "ip", "netns", "exec", two_hosts[rank // 2]
            job.start(*inside, executable, *LIKE_REFERENCE, variables=variables)
        assert_job_matches_reference(job)


def test_one_host_stops_listening_outward_once_met(executable, tmp_path, two_hosts):
    inside = "ip", "netns", "exec", two_hosts[0]
    with Job(tmp_path) as job:
        for rank in range(4):
            job.start(*inside, executable, *FOREVER, variables={"RANK": rank, "WORLD_SIZE": 4})
        job.wait_for_steps()
        outward = run(*inside, "ss", "-Htan", "src", "10.0.0.1").stdout.splitlines()
        # Only the two ends of each rank's connection to rank 0.
        assert [line.split()[0] for line in outward] == ["ESTAB"] * 8


def published_file(folder):
    wait_until(lambda: any(file.read_text() for file in folder.glob(".meshc-ranks-*/*")))
    return next(folder.glob(".meshc-ranks-*/*"))


def test_stale_file_is_replaced_and_its_port_is_told_nothing(executable, tmp_path):
    with Job(tmp_path).start(executable, variables=torchrun_variables(0, 4)):
        stale = published_file(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as stranger, Job(tmp_path) as job:
        address, _, *secrets = stale.read_text().split()
        stale.write_text(" ".join([address, str(stranger.getsockname()[1]), *secrets]) + "\n")
        job.start(executable, *LIKE_REFERENCE, variables=torchrun_variables(1, 4))
        with stranger.accept()[0] as connection:
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(100) == b""
        for rank in (0, 2, 3):
            job.start(executable, *LIKE_REFERENCE, variables=torchrun_variables(rank, 4))
        assert_job_matches_reference(job)


def test_stranger_is_dropped_once_the_ranks_have_met(executable, tmp_path):
    with Job(tmp_path).start(executable, *FOREVER, variables=torchrun_variables(0, 4)) as job:
        address, port, *_ = published_file(tmp_path).read_text().split()
        with socket.create_connection((address, int(port)), timeout=60) as stranger:
            for rank in (1, 2, 3):
                job.start(executable, *FOREVER, variables=torchrun_variables(rank, 4))
            while stranger.recv(1000):
                pass
        job.wait_for_steps()


@pytest.mark.parametrize("size", [0, 5, 2**62], ids=["empty", "no-token", "huge"])
def test_stranger_that_sends_no_hello_is_dropped_at_once(executable, tmp_path, size):
    with Job(tmp_path).start(executable, *FOREVER, variables=torchrun_variables(0, 4)) as job:
        address, port, *_ = published_file(tmp_path).read_text().split()
        with socket.create_connection((address, int(port)), timeout=60) as stranger:
            stranger.sendall(size.to_bytes(8, "little") + bytes(size if size < 100 else 0))
            while stranger.recv(1000):
                pass
        for rank in (1, 2, 3):
            job.start(executable, *FOREVER, variables=torchrun_variables(rank, 4))
        job.wait_for_steps()


def test_jobs_that_share_a_folder_keep_apart(executable, tmp_path):
    with Job(tmp_path) as job:
        job.start(executable, *LIKE_REFERENCE, variables=torchrun_variables(0, 4))
        published_file(tmp_path)
        with Job(tmp_path).start(executable, variables=torchrun_variables(0, 4)) as twin:
            twin.wait(1)
            assert "another job" in twin.error()
        with Job(tmp_path) as other:
            for rank in range(4):
                variables = torchrun_variables(rank, 4) | {"TORCHELASTIC_RUN_ID": "other"}
                other.start(executable, "--steps", 0, variables=variables)
            other.wait()
        with Job(tmp_path) as twins:
            for _ in range(2):
                twins.start(executable, *LIKE_REFERENCE, variables=torchrun_variables(1, 4))
            wait_until(lambda: any(process.poll() == 1 for process in twins.processes))
            assert "has no place for it" in twins.error()
            for rank in (2, 3):
                job.start(executable, *LIKE_REFERENCE, variables=torchrun_variables(rank, 4))
            assert_job_matches_reference(job)


def test_folder_that_others_can_enter_is_refused(executable, tmp_path):
    folder = tmp_path / f".meshc-ranks-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o755)
    with Job(tmp_path).start(executable, variables=torchrun_variables(0, 4)) as job:
        job.wait(1)
        assert "not a folder that only you can enter" in job.error()


@pytest.mark.parametrize(
    ("size", "flags", "status", "words"),
    [
        (3, (), 1, "started 3 ranks, but the mesh batch:2,model:2 has 4 devices"),
        (4, ("--stepz", 1), 2, "--stepz"),
        (4, ("--backend", "local"), 2, "run it without a launcher"),
        (4, (), 2, "--data is required"),
    ],
)
def test_mistakes_are_told_and_keep_their_status(executable, tmp_path, size, flags, status, words):
    with Job(tmp_path).launch("mpirun", size, executable, *flags) as job:
        job.wait(status)
        assert words in job.error()


@pytest.mark.parametrize(
    ("size", "flags", "status", "words"),
    [(4, ("--lr", "x"), 2, "--lr"), (3, (), 1, "started 3 ranks")],
)
def test_mistake_of_another_rank_than_0(executable, tmp_path, size, flags, status, words):
    with Job(tmp_path).start(executable, *flags, variables=torchrun_variables(1, size)) as job:
        job.wait(status)
        assert re.match(rf"rank 1 on \S+: .*{words}", job.error())


def test_ranks_with_other_back_ends_are_refused(executable, tmp_path):
    second_half = ":", "-np", 2, executable, "--backend", "batch=gloo"
    with Job(tmp_path).launch("mpirun", 2, executable, *second_half) as job:
        job.wait(1)
        assert "--backend is gloo,mpi on rank 2 and mpi,mpi on rank 0" in job.error()


def test_help_is_printed_once(executable, tmp_path):
    with Job(tmp_path).launch("mpirun", 4, executable, "--help") as job:
        assert job.wait().count("Cluster:") == 1


def test_doctor(executable, tmp_path):
    flags = "--doctor", "--backend", "model=gloo"
    with Job(tmp_path).launch("mpirun", 4, executable, *flags) as job:
        log = job.wait()
    assert re.search(r"launcher +mpirun.*Open MPI v\d.*Gloo \d.*hwloc \d", log, re.DOTALL)
    assert re.findall(rf"^ +(\d) +{socket.gethostname()} .* CPU", log, re.MULTILINE) == list("0123")
    assert re.findall(r"^\w+:2 on \w+$", log, re.MULTILINE) == ["batch:2 on mpi", "model:2 on gloo"]
    for kind in ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute"):
        assert len(re.findall(rf"^{kind} +\d+ +[\d.]+ +[\d.]+$", log, re.MULTILINE)) == 8
    assert "batch:2 on local" in run(executable, "--doctor").stdout


def test_ranks_divide_the_cores_that_they_share(gpt2, tmp_path):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("there is only one core")
    executable = gpt2(*MODEL, "--optimizer", "adamw", *MESHES["model"])
    confined = "taskset", "--cpu-list", ",".join(map(str, cores)), executable
    with Job(tmp_path).launch("torchrun", 2, *confined, "--doctor") as job:
        bindings = re.findall(r"^ +\d +\S+ +(\S+) +CPU.*, 1 thread, ", job.wait(), re.MULTILINE)
    assert sorted(map(int, bindings)) == cores
    with Job(tmp_path).launch("torchrun", 2, *confined, *FOREVER) as job:
        job.wait_for_steps()
        policies = Path(f"/proc/{job.processes[1].pid}/numa_maps")
        if not policies.exists():
            pytest.skip("the kernel has no memory policies")
        assert " prefer" in policies.read_text()
