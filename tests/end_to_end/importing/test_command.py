"""`meshc import` checks its work, names what it cannot read, and loses no file."""

import json
import re
import zipfile

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load, save
from support.commands import meshc
from support.paths import FIXTURES
from support.training import write_tensors

from .archives import GRAPH, edited, entries_of, exported, without_sample, write_archive

WEIGHTS = "data/weights/model_weights_config.json"


def test_it_compares_with_the_sample_and_names_stay_text(tmp_path):
    assert (
        "matches PyTorch on the sample" in meshc("import", exported("baked"), "-o", tmp_path).stdout
    )
    assert 'if "\\n*/ {x}.weight' in load((tmp_path / "model.safetensors").read_bytes())


def test_a_departure_from_the_sample_is_an_error(tmp_path):
    entries, entry = entries_of("baked"), "meshc/gradients.safetensors"
    gradients = load(entries[entry])
    gradients["int.bias"] = gradients["int.bias"] * 1.01
    archive = write_archive(tmp_path / "a.pt2", entries | {entry: save(gradients, {"loss": "7"})})
    message = meshc("import", archive, "-o", tmp_path, status=1).stderr
    assert re.findall(r"gradient of (\S+)", message) == ["int.bias"]
    assert "and PyTorch's 7.0" in message


@pytest.mark.parametrize(
    ("error", "moved", "spread", "status"),
    [
        (0.01, "int.weight", 0.02, 0),
        (0.01, "int.bias", 0.005, 1),
        (0.2, "int.weight", 9, 1),
        (0.2, "int.bias", 0.3, 0),
    ],
)
def test_gradients_may_depart_only_as_far_as_rounding_moves_them(
    error, moved, spread, status, tmp_path
):
    entries, entry = entries_of("baked"), "meshc/gradients.safetensors"
    gradients = load(entries[entry])
    (tmp_path / "g").write_bytes(entries[entry])
    noted = safe_open(tmp_path / "g", "np").metadata()
    assert float(noted["spread of int.bias"]) > 0
    noted[f"spread of {moved}"] = str(spread * np.linalg.norm(gradients[moved]))
    gradients["int.bias"] = gradients["int.bias"] * (1 + error)
    archive = write_archive(tmp_path / "a.pt2", entries | {entry: save(gradients, noted)})
    said = meshc("import", archive, "-o", tmp_path, status=status).stdout
    assert ("rounding moves PyTorch's own" in said) == (status == 0)


def test_every_unsupported_op_that_matters_is_reported_at_its_line(tmp_path):
    command = "import", exported("unsupported"), "-o", tmp_path / "out", "--format", "json"
    found = json.loads(meshc(*command, status=1).stdout)["diagnostics"]
    lines = (FIXTURES / "import/programs.py").read_text().splitlines()
    for diagnostic, (op, text) in zip(
        found, [("lgamma",) * 2, ("erfinv",) * 2, ("index", "y > 0")], strict=True
    ):
        assert f"aten.{op}." in diagnostic["message"]
        assert text in lines[diagnostic["line"] - 1]
    assert not (tmp_path / "out").exists()


def first_payload(**changes):
    return lambda config: next(iter(config["config"].values())).update(changes)


def first_node(edit):
    return lambda model: edit(model["graph_module"]["graph"]["nodes"][0])


DAMAGES = {
    "PyTorch 2.9 or later": lambda e: {k: v for k, v in e.items() if k != WEIGHTS},
    "version 9 of": lambda e: edited(e, lambda model: model["schema_version"].update(major=9)),
    "never unpickles": lambda e: edited(e, first_payload(use_pickle=True), WEIGHTS),
    "lacks data/weights/../x": lambda e: edited(e, first_payload(path_name="../x"), WEIGHTS),
    "does not lie within": lambda e: e | {"data/weights/weight_0": b"1234"},
    "not valid JSON": lambda e: e | {GRAPH: e[GRAPH][:-9]},
    "departs from the schema": lambda e: edited(e, first_node(lambda node: node.pop("outputs"))),
    "shapes do not fit": lambda e: edited(
        e, first_node(lambda n: n["inputs"][2].update(arg=n["inputs"][0]["arg"]))
    ),
    "big-endian": lambda e: e | {"byteorder": b"big"},
    "over 200 times its size": lambda e: e | {"more": bytes(64 << 20)},
}


@pytest.mark.parametrize("cause", DAMAGES)
def test_a_damaged_archive_is_refused(cause, tmp_path):
    archive = write_archive(
        tmp_path / "a.pt2", DAMAGES[cause](without_sample("baked")), zipfile.ZIP_DEFLATED
    )
    assert cause in meshc("import", archive, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_damaged_bytes_are_noticed(tmp_path):
    entries = without_sample("baked")
    archive = write_archive(tmp_path / "a.pt2", entries)
    whole, weight = archive.read_bytes(), entries["data/weights/weight_0"]
    for contents, cause in [
        (whole[:-40], "cut short"),
        (whole.replace(weight, weight[::-1]), "checksum"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ]:
        archive.write_bytes(contents)
        assert cause in meshc("import", archive, "-o", tmp_path / "out", status=1).stderr
        assert not list(tmp_path.glob("out/*"))


def test_only_its_own_unchanged_files_are_replaced(tmp_path):
    command = "import", write_archive(tmp_path / "a.pt2", without_sample("baked")), "-o", tmp_path
    source, weights = tmp_path / "model.cc", tmp_path / "model.safetensors"
    assert "not compared" in meshc(*command).stdout
    meshc(*command)
    source.write_text(text := source.read_text() + "// mine\n")
    assert "has been edited" in meshc(*command, status=1).stderr
    assert source.read_text() == text
    source.unlink()
    trained = write_tensors(weights, load(weights.read_bytes())).read_bytes()
    assert "not from an import" in meshc(*command, status=1).stderr
    assert weights.read_bytes() == trained


def test_the_fixtures_hold_no_path_and_no_pickle():
    for path in (FIXTURES / "import").glob("*.pt2"):
        entries = entries_of(path.stem)
        assert not re.search(rb'File \\"/', entries[GRAPH])
        assert not [name for name in entries if name.endswith((".pt", ".pkl"))]
