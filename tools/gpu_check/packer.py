"""What a check can ask of meshc while it is packed."""

import json
import math
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from gpu_check.commands import Command, execute
from gpu_check.programs import Needs, Program

# Only a hang takes this long.
SECONDS = 600


@dataclass(frozen=True)
class Packer:
    folder: Path
    scratch: Path
    meshc: Path
    arch: str

    def execute(self, *command: str | Path) -> str:
        """Returns what it printed."""
        log = self.scratch / "log"
        log.unlink(missing_ok=True)
        execute(command, log, SECONDS, folder=self.folder)
        return log.read_text().partition("\n")[2]

    def add(self, program: Program) -> None:
        """Bundles differ only in program.cu, so one copy of the rest is kept, and built once."""
        source = self.folder / f"programs/{program.name}.cu"
        if source.exists():
            return
        arguments = [*program.arguments, "--target", "cuda", "--arch", self.arch]
        self.execute(self.meshc, "build", *arguments, "--emit", "bundle", "-o", "bundle")
        source.parent.mkdir(exist_ok=True)
        shutil.copy(self.folder / "bundle/program.cu", source)
        report = json.loads(self.execute(self.meshc, "check", *arguments, "--format", "json"))
        needs = Needs(math.prod(report["mesh"].values()), report["memory"]["peak"])
        source.with_suffix(".json").write_text(json.dumps(asdict(needs)))

    def run_on_cpu(self, program: Program, flags: Command) -> None:
        executable = self.scratch / program.name
        self.execute(self.meshc, "build", *program.arguments, "-o", executable)
        self.execute(executable, *flags)
