"""Builds a random model once, runs it once, and compares all that it writes with the twin."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from support.compare import count_collectives
from support.training import read_metrics, read_weights, write_tensors, write_weights

from end_to_end.random_graphs.expectation import Results, deviations
from end_to_end.random_graphs.graph import STEPS
from end_to_end.random_graphs.model import RandomModel
from end_to_end.random_graphs.twin import optimizers
from end_to_end.random_graphs.twin.tensor import Arithmetic

# Only a hang takes this long.
DEADLINE_SECONDS = 600
# Every second model gets these, so that small tensors meet the rewrites meant for large ones.
EAGER = (
    "busy_rows=2, long_row=4, chunk_entries=1, piece_entries=1, overlap_percent=1000, "
    "launch_cost=0, byte_cost=0, network_byte_cost=1"
)


class FaultError(Exception):
    """Its message is one line: a refusal, a crash, a hang or a difference."""


def execute(what: str, command: list, folder: Path) -> str:
    words = [str(word) for word in command]
    try:
        ended = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise FaultError(f"{what} hangs") from None
    if ended.returncode == 0:
        return ended.stdout
    (folder / "output.txt").write_text(ended.stdout + ended.stderr)
    if ended.stdout.startswith("{"):
        errors = [d for d in json.loads(ended.stdout)["diagnostics"] if d["severity"] == "error"]
        raise FaultError(f"{what} refuses: [{errors[0]['code']}] {errors[0]['message']}")
    last_line = ["", *ended.stderr.strip().splitlines()][-1]
    raise FaultError(f"{what} ends with status {ended.returncode}: {last_line}")


@dataclass
class Trial:
    """`folder` gets the model, its files and a script that repeats the commands."""

    model: RandomModel
    folder: Path
    meshc: Path
    # Leaves out the evaluation and which parameters are trained, for a meshc that gets those wrong.
    training_only: bool = False

    def __post_init__(self):
        g = self.model.graph
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "model.cc").write_text(self.model.source())
        write_weights(self.folder / "initial", g.weights)
        split = STEPS * g.mesh.batch.size
        for name, rows in ("train", slice(split)), ("test", slice(split, None)):
            tensors = {key: array[rows] for key, array in g.rows.items()} | g.shared_data
            write_tensors(self.folder / f"{name}.safetensors", tensors)
        commands = self.build_command("model.cc"), self.run_command()
        lines = [shlex.join(map(str, command)) + "\n" for command in commands]
        (self.folder / "repeat.sh").write_text("".join(["set -e\n", *lines]))

    def build_command(self, *source) -> list:
        eager = ["env", f"MESHC_CAPABILITIES={EAGER}"] if self.model.seed % 2 == 0 else []
        return [*eager, self.meshc, "build", *source, *self.model.flags, "-o", "train"]

    def run_command(self) -> list:
        command = [
            *("./train", "--init", "initial", "--data", "train.safetensors", "--no-shuffle"),
            *("--steps", STEPS, *optimizers.FLAGS, "--threads", 1, "--metrics", "metrics.jsonl"),
            *("--save-gradients", "gradients.safetensors", "--save", "trained"),
            *("--stats", "stats.json"),
        ]
        if not self.training_only:
            command += ["--eval-data", "test.safetensors"]
            if self.model.expected.predictions:
                command += ["--predict", "predictions.safetensors"]
        return command

    def build(self, shared_source: Path | None = None) -> dict:
        """Gives the report of memory and collectives."""
        choice = "--set", f"seed={self.model.seed}"
        source = [shared_source, *choice] if shared_source else ["model.cc"]
        command = [*self.build_command(*source), "--format", "json"]
        return json.loads(execute("meshc", command, self.folder))

    def run(self, report: dict | None = None) -> float:
        """Gives the largest error, in tolerances."""
        execute("the executable", self.run_command(), self.folder)
        actual = self.read_results()
        errors = deviations(actual, self.expectation(actual))
        if beyond := [f"{name} by {error:.3g}" for name, error in errors.items() if error > 1]:
            raise FaultError(
                f"{len(beyond)} results differ, in tolerances: {', '.join(beyond[:3])}"
            )
        stats = json.loads((self.folder / "stats.json").read_text())
        if report and report["memory"]["peak"] != stats["arena_bytes"]:
            raise FaultError("the executable allocates other memory than meshc reports")
        # The report is of a pipeline's busiest stage, and the statistics are of its first.
        is_comparable = report and self.model.graph.mesh.stages == 1
        if is_comparable and count_collectives(report) != count_collectives(stats):
            raise FaultError("the executable issues other collectives than meshc reports")
        return max(errors.values())

    def read_results(self) -> Results:
        results = Results(
            gradients=load_file(self.folder / "gradients.safetensors"),
            weights=read_weights(self.folder / "trained"),
        )
        for line in read_metrics(self.folder / "metrics.jsonl"):
            if "eval" in line:
                results.metrics = {k: np.nan if v is None else v for k, v in line["eval"].items()}
            else:
                results.steps |= {f"{k} {line['step']}": line[k] for k in ("loss", "grad_norm")}
        if (self.folder / "predictions.safetensors").exists():
            results.predictions = load_file(self.folder / "predictions.safetensors")
            if results.predictions.pop("row").tolist() != [*range(self.model.graph.mesh.eval_rows)]:
                raise FaultError("the predictions are of other rows than the data has")
        return results

    def expectation(self, actual: Results) -> Results:
        """A parameter whose gradient is always zero may be trained, if a gradient can reach it."""
        expected, job, trained = self.model.expected, self.model.job, actual.gradients.keys()
        if trained != expected.gradients.keys():
            if not self.training_only and (unreached := trained - self.model.trainable):
                raise FaultError(f"{min(unreached)} is trained, but no gradient reaches it")
            expected = job.results(Arithmetic(), trained)
        if self.training_only:
            return Results(expected.steps, expected.gradients, expected.weights)
        return expected
