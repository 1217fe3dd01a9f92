"""The exported programs of tests/fixtures/import, and copies of them with changes."""

import json
import zipfile
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file
from support.commands import meshc
from support.compare import assert_scalars_close, assert_tensors_close
from support.paths import FIXTURES
from support.training import train

GRAPH = "models/model.json"


def exported(name: str) -> Path:
    return FIXTURES / "import" / f"{name}.pt2"


def entries_of(name: str) -> dict[str, bytes]:
    with zipfile.ZipFile(exported(name)) as archive:
        return {entry.partition("/")[2]: archive.read(entry) for entry in archive.namelist()}


def write_archive(path: Path, entries: dict[str, bytes], compression=zipfile.ZIP_STORED) -> Path:
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, contents in entries.items():
            archive.writestr(f"model/{name}", contents)
    return path


def without_sample(name: str) -> dict[str, bytes]:
    return {
        entry: contents for entry, contents in entries_of(name).items() if "meshc/" not in entry
    }


def edited(entries: dict[str, bytes], edit, entry=GRAPH) -> dict[str, bytes]:
    """`edit` changes that entry's JSON in place."""
    edit(value := json.loads(entries[entry]))
    return entries | {entry: json.dumps(value).encode()}


class Imported:
    """A fixture's folder, and the batch, loss and gradients that PyTorch has recorded with it."""

    def __init__(self, name: str, scratch: Path):
        self.folder = scratch / name
        self.source = self.folder / "model.cc"
        meshc(
            "import",
            write_archive(scratch / f"{name}.pt2", without_sample(name)),
            "-o",
            self.folder,
        )
        self.batch, self.gradients = (
            scratch / f"{name}-{part}.safetensors" for part in ("batch", "gradients")
        )
        for path in self.batch, self.gradients:
            path.write_bytes(entries_of(name)["meshc/" + path.name.rpartition("-")[2]])
        self.flags = [
            "--optimizer",
            "sgd",
            *["--set=dropout=0"] * ('"dropout"' in self.source.read_text()),
        ]

    def assert_matches(self, executable: Path, batch=None):
        training = train(
            executable,
            "--init",
            self.folder,
            "--data",
            batch or self.batch,
            "--no-shuffle",
            "--steps",
            1,
        )
        assert_scalars_close(
            training.losses[0], float(safe_open(self.gradients, "np").metadata()["loss"])
        )
        assert_tensors_close(training.gradients, load_file(self.gradients))
        return training
