"""The programs that take turns. Each uses the cores only during its own."""

import json
import math
import os
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT

from training_speed.processes import CORES, Command, Failure, Process, output_of
from training_speed.results import Timing
from training_speed.workloads import Workload

# The first steps compile, touch fresh pages and make the optimizer's state.
WARM_UP_STEPS = 2
# Each option's title, module in peers/, and way of training.
PEERS = {
    "eager": ("PyTorch eager", "torch_train", "eager"),
    "compile": ("torch.compile", "torch_train", "compile"),
    "ddp": ("PyTorch DDP", "torch_train", "ddp"),
    "jax-data": ("JAX data", "jax_train", "data"),
    "jax-tensor": ("JAX tensor", "jax_train", "tensor"),
}
# The models that are not built in.
EXAMPLES = {"lstm": str(ROOT / "models/examples/lstm.cc")}
# Open MPI stays on loopback and shared memory, and starts in a container too.
MPI_VARIABLES = {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def model_arguments(workload: Workload) -> Command:
    model = EXAMPLES.get(workload.model, workload.model)
    return [model, "--set", workload.settings(), "--precision", workload.precision]


@dataclass(frozen=True)
class Tools:
    meshc: Path
    python: Path
    scratch: Path

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def parameters(self, workload: Workload) -> int:
        check: Command = [self.meshc, "check", *model_arguments(workload)]
        # Only the text form says on standard error what is wrong.
        output_of(check)
        return int(json.loads(output_of([*check, "--format", "json"]))["parameters"])

    def build(self, workload: Workload, mesh: str, executable: Path) -> float:
        """Gives the seconds that it took."""
        arguments = [*model_arguments(workload), "--mesh", mesh]
        start = time.perf_counter()
        output_of([self.meshc, "build", *arguments, "-o", executable])
        return time.perf_counter() - start


class Contender(ABC):
    def __init__(self) -> None:
        self.timing = Timing()

    @abstractmethod
    def prepare(self) -> None:
        """Does what is needed once, before the first turn."""

    @abstractmethod
    def take_turn(self) -> None:
        """Adds a turn to its timing."""

    def close(self) -> None:  # noqa: B027
        """Ends the processes that it keeps between turns."""

    def note_first_step(self, step: Any, age: float) -> None:
        self.timing.first_step_starts.append(age - step["step_seconds"])
        self.timing.first_step_ends.append(age)
        self.timing.first_loss = step["loss"]

    def note_turn(self, steps: list[Any]) -> None:
        if not all(math.isfinite(step["loss"]) for step in steps):
            raise Failure("the loss is not finite")
        self.timing.turns.append([step["step_seconds"] for step in steps])


class Compiler(Contender):
    """Its step is `meshc build`."""

    def __init__(self, tools: Tools, workload: Workload) -> None:
        super().__init__()
        self.tools, self.workload = tools, workload

    def prepare(self) -> None:
        self.executable = self.tools.new_folder() / "train"

    def take_turn(self) -> None:
        self.timing.turns.append([self.tools.build(self.workload, "", self.executable)])


@dataclass
class Executable(Contender):
    """What meshc builds. It cannot wait between steps, so each turn starts it afresh."""

    tools: Tools
    workload: Workload
    steps: int
    mesh: str = ""
    threads: int = CORES
    launcher: tuple[str, ...] = ()
    # So many jobs run side by side, and share the time of a step.
    jobs: int = 1

    def __post_init__(self) -> None:
        super().__init__()

    def prepare(self) -> None:
        self.path = self.tools.new_folder() / "train"
        self.timing.build_seconds = self.tools.build(self.workload, self.mesh, self.path)

    def take_turn(self) -> None:
        command: Command = [*self.launcher, self.path, "--data", "synthetic"]
        command += ["--steps", str(1 + self.steps), "--threads", str(self.threads)]
        command += ["--metrics", "/dev/stdout"]
        with ExitStack() as stack:
            first, *others = (
                stack.enter_context(closing(Process(command, MPI_VARIABLES)))
                for _ in range(self.jobs)
            )
            self.note_first_step(first.read(), first.age())
            steps = [first.read() for _ in range(self.steps)]
            self.note_turn([s | {"step_seconds": s["step_seconds"] / self.jobs} for s in steps])
            for process in (first, *others):
                self.timing.peak_bytes = max(self.timing.peak_bytes, process.finish())


@dataclass
class Server(Contender):
    """A Python program that waits between turns, as peers/serving.py describes."""

    tools: Tools
    module: str
    arguments: list[str]
    steps: int
    parameters: int = 0
    ranks: int = 1

    def __post_init__(self) -> None:
        super().__init__()
        self.processes: list[Process] = []

    def prepare(self) -> None:
        command: Command = [self.tools.python, "-m", f"training_speed.peers.{self.module}"]
        folder = self.tools.new_folder()
        for rank in range(self.ranks):
            variables = {
                "RANK": str(rank),
                "WORLD_SIZE": str(self.ranks),
                "RENDEZVOUS_FILE": os.fspath(folder / "rendezvous"),
                "GLOO_SOCKET_IFNAME": "lo",
                "OMP_NUM_THREADS": str(CORES // self.ranks),
                "JAX_PLATFORMS": "cpu",
                # What an earlier run compiled would shorten the first step.
                "TORCHINDUCTOR_CACHE_DIR": os.fspath(self.tools.scratch / "inductor"),
            }
            self.processes.append(Process([*command, *self.arguments], variables))
        greeting = self.read()[0]
        self.timing.version = greeting["version"]
        if greeting["parameters"] != self.parameters:
            raise Failure(f"it has {greeting['parameters']} parameters, not {self.parameters}")
        self.note_first_step(self.run(1)[0], self.processes[0].age())
        self.run(WARM_UP_STEPS - 1)

    def take_turn(self) -> None:
        steps = self.run(self.steps)
        self.note_turn(steps)
        self.timing.peak_bytes = max(self.timing.peak_bytes, steps[-1]["peak_bytes"])

    def read(self) -> list[Any]:
        return [process.read() for process in self.processes]

    def run(self, count: int) -> list[Any]:
        """A step lasts as long as its slowest rank's, and takes the memory of all."""
        for process in self.processes:
            process.send(count)
        return [
            {
                "step_seconds": max(rank["step_seconds"] for rank in ranks),
                "peak_bytes": sum(rank["peak_bytes"] for rank in ranks),
                "loss": sum(rank["loss"] for rank in ranks) / len(ranks),
            }
            for ranks in (self.read() for _ in range(count))
        ]

    def close(self) -> None:
        while self.processes:
            self.processes.pop().close()
