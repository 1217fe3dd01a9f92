"""What `meshc build` compiles, and how a machine starts the result."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path

from gpu_check.commands import Command, Failure, Variables, execute

# It exists only where a pack is made.
CHECKOUT = Path(__file__).resolve().parents[2]


def digest_name(model: str, description: str) -> str:
    """A file's name, such as gpt2-1f3870be."""
    return f"{Path(model).stem}-{hashlib.sha256(description.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Program:
    model: str  # a built-in, or a file of the checkout
    flags: str  # whose paths start at the pack

    def plus(self, flags: str) -> "Program":
        return Program(self.model, f"{self.flags} {flags}".strip())

    @property
    def name(self) -> str:
        """Checks that ask for the same program share one executable."""
        return digest_name(self.model, repr(self))

    @property
    def arguments(self) -> Command:
        model = CHECKOUT / self.model if self.model.endswith(".cc") else self.model
        return [model, *self.flags.split()]


@dataclass(frozen=True)
class Needs:
    """By `meshc check`."""

    ranks: int
    peak_bytes: int


@dataclass(frozen=True)
class Machine:
    pack: Path
    executables: Path
    results: Path
    gpus: int = 1
    # Of the first GPU, before any check has run.
    used_bytes: int = 0

    def needs(self, program: Program) -> Needs:
        return Needs(**json.loads((self.pack / f"programs/{program.name}.json").read_text()))

    def ranks_on_a_gpu(self, program: Program) -> int:
        return math.ceil(self.needs(program).ranks / self.gpus)

    def start(
        self, program: Program, flags: Command, out: Path, seconds: float, wrapper: Command = ()
    ) -> None:
        """Runs a process for each of the program's devices, with the pack as their folder."""
        executable = self.executables / program.name
        if not executable.exists():
            raise Failure(f"{program.name} was not built; see the build's log")
        command = [*wrapper, executable, *flags]
        copies: list[Variables] = [{}]
        if (ranks := self.needs(program).ranks) > 1:
            command += ["--rendezvous", out / "rendezvous"]
            copies = [self.rank_variables(rank, ranks) for rank in range(ranks)]
        execute(command, out / "log", seconds, copies, self.pack)

    def rank_variables(self, rank: int, ranks: int) -> Variables:
        variables = {
            "RANK": str(rank),
            "WORLD_SIZE": str(ranks),
            "MASTER_ADDR": "127.0.0.1",
            "NCCL_IB_DISABLE": "1",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_DEBUG": "WARN",
        }
        if ranks <= self.gpus:
            return variables
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts joined by sockets.
        return variables | {
            "NCCL_HOSTID": f"gpu-check-{rank}",
            "NCCL_P2P_DISABLE": "1",
            "NCCL_SHM_DISABLE": "1",
        }
