"""The jobs that are timed. Each has two ranks, with a core each."""

import json
import math
import os
import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from training_speed.contenders import WARM_UP_STEPS, model_arguments
from training_speed.processes import Command, Failure, Process, output_of
from training_speed.workloads import Workload

from throttled.loopback import Loopback
from throttled.results import bytes_sent_in, on_network

# Each option's title, and its flags for the mesh x:2.
STRATEGIES = {
    "data": ("Data", "--layout batch:x"),
    "zero1": ("ZeRO 1, 2 microbatches", "--layout batch:x --zero 1 --microbatches 2"),
    "zero3": ("ZeRO 3", "--layout batch:x --zero 3"),
    "tensor": ("Tensor", "--layout heads:x,d_ff:x"),
    "sequence": ("Tensor and sequence", "--layout heads:x,d_ff:x,residual_length:x"),
    "context": ("Context", "--layout length:x"),
}
PEERS = {"ddp": "PyTorch DDP", "fsdp": "PyTorch FSDP2", "tensor": "PyTorch tensor"}


def two_cores() -> list[int]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise Failure("two ranks need two cores")
    return cores


def on_core(core: int, command: Command) -> Command:
    return ["taskset", "-c", str(core), *command]


def start_ranks(command: Command, stack: ExitStack) -> list[Process]:
    common = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return [
        stack.enter_context(closing(Process(on_core(core, command), common | {"RANK": str(rank)})))
        for rank, core in enumerate(two_cores())
    ]


def calibrate(meshc: Path, scratch: Path) -> Path:
    hardware = scratch / "core.toml"
    output_of(on_core(two_cores()[0], [meshc, "calibrate", "-o", hardware]))
    return hardware


def seconds_of(step: Any) -> float:
    if not math.isfinite(step["loss"]):
        raise Failure("the loss is not finite")
    return float(step["step_seconds"])


class Contender(ABC):
    title: str

    @abstractmethod
    def take_turn(self, steps: int) -> list[float]:
        """Gives the seconds of each step."""

    @abstractmethod
    def sent_bytes(self) -> float:
        """By one rank in a step. It is known after a turn."""

    def estimate(self, rate: float) -> float | None:
        """The seconds of a step, if each rank sends at `rate`."""
        return None


class Strategy(Contender):
    """What meshc builds. Each turn starts it afresh, and leaves out its first step."""

    def __init__(
        self, name: str, workload: Workload, meshc: Path, hardware: Path, scratch: Path
    ) -> None:
        self.title, flags = STRATEGIES[name]
        self.meshc, self.hardware = meshc, hardware
        self.arguments: Command = [*model_arguments(workload), "--mesh", "x:2", *flags.split()]
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        output_of([meshc, "build", *self.arguments, "-o", self.folder / "train"])

    def check(self, *flags: str | Path) -> Any:
        return json.loads(
            output_of([self.meshc, "check", *self.arguments, *flags, "--format", "json"])
        )

    def take_turn(self, steps: int) -> list[float]:
        command: Command = [self.folder / "train", "--data", "synthetic", "--steps", str(1 + steps)]
        command += ["--backend", "gloo", "--rendezvous", tempfile.mkdtemp(dir=self.folder)]
        with ExitStack() as stack:
            ranks = start_ranks([*command, "--metrics", "/dev/stdout"], stack)
            seconds = [seconds_of(ranks[0].read()) for _ in range(1 + steps)]
            for rank in ranks:
                rank.finish()
        return seconds[1:]

    def sent_bytes(self) -> float:
        return bytes_sent_in(self.check()["collectives"])

    def estimate(self, rate: float) -> float:
        hardware = self.folder / "network.toml"
        hardware.write_text(on_network(self.hardware.read_text(), rate))
        return float(self.check("--hardware", hardware)["estimate"]["step_seconds"])


class Peer(Contender):
    """torch_train.py, which waits between turns."""

    def __init__(
        self, name: str, workload: Workload, python: Path, loopback: Loopback, scratch: Path
    ) -> None:
        self.title, self.loopback = PEERS[name], loopback
        self.stack = ExitStack()
        rendezvous = Path(tempfile.mkdtemp(dir=scratch)) / "rendezvous"
        command: Command = [
            python,
            "-m",
            "throttled.torch_train",
            name,
            workload.to_json(),
            rendezvous,
        ]
        self.ranks = start_ranks(command, self.stack)

    def warm_up(self) -> None:
        for rank in self.ranks:
            rank.read()
        self.take_turn(WARM_UP_STEPS)

    def take_turn(self, steps: int) -> list[float]:
        before = self.loopback.carried_bytes()
        for rank in self.ranks:
            rank.send(steps)
        by_rank = [[seconds_of(rank.read()) for _ in range(steps)] for rank in self.ranks]
        self.sent = (self.loopback.carried_bytes() - before) / (len(self.ranks) * steps)
        return by_rank[0]

    def sent_bytes(self) -> float:
        return self.sent

    def close(self) -> None:
        self.stack.close()
