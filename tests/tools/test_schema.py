"""--schema gives a model the inputs and table sizes that a Merlin schema describes."""

import json
import os
import re
from pathlib import Path

import pytest
from support.commands import build, check, meshc, run
from support.paths import ROOT
from support.training import read_metrics, read_weights

DATA = Path(os.environ.get("MESHC_DATA", ROOT.parent / "shared/data"))
PBTXT = r"""# Written by hand.
feature { name: "session" int_domain { max: 99 } annotation { tag: ["session_id", "categorical"] } }
feature {
  name: "item/" 'list'
  value_count { min: 2 max: 20 }
  type: INT
  int_domain: { name: "item" min: 1, max: 500; is_categorical: true }  # 0 is padding
  annotation {
    tag: "item" tag: "id"
    extra_metadata { type_url: "type.googleapis.com/google.protobuf.Struct" value: "\n\r\"#}\377" }
    extra_metadata { [type.googleapis.com/google.protobuf.Struct] { fields {} } }
  }
}
feature < name: "caf\303\xA9" int_domain < max: 6 is_categorical: True > >
feature { name: "price" float_domain { min: -1.5e-3f max: inf } annotation { tag: "continuous" } }
feature { name: "click" int_domain { max: 1 } annotation { tag: "categorical" tag: "target" } }
feature { name: "time" type: INT annotation {} }
"""


def column(name, *tags, largest=None, **more):
    domain = {} if largest is None else {"intDomain": {"max": largest}}
    return {"name": name, "annotation": {"tag": tags}, **domain, **more}


ITEM = column("item/list", "item_id", "list", largest="500")
JSON = json.dumps(
    {
        "feature": [
            ITEM,
            column("café", "categorical", largest=6),
            column("price", "Tags.CONTINUOUS"),
            column("time"),
        ]
    },
    indent=2,
)
INPUTS = {"item/list": "501", "next_item_id": "501", "café": "7", "price": ""}


def saved(tmp_path, text):
    (path := tmp_path / "schema").write_bytes(text.encode())
    return path


def inputs_under(*flags):
    """Each with its number of ids."""
    ir = meshc("build", "next-item", *flags, "--emit", "build").stdout.replace(r"\C3\A9", "é")
    lines = re.findall(r'named.input "(.*?)"(?:.*indexed_size = (\d+))?', ir)
    return dict(lines)


@pytest.mark.parametrize(
    "text",
    [
        PBTXT,
        "\ufeff" + PBTXT.replace("\n", "\r\n"),
        PBTXT.replace("int_domain", "intDomain").replace('"continuous"', '" Continuous"'),
        JSON,
        "\ufeff// Edited\r\n" + JSON.replace("intDomain", "Int_Domain").replace("\n", "\r\n"),
    ],
    ids=range(5),
)
def test_each_spelling_gives_the_same_inputs(text, tmp_path):
    assert inputs_under("--schema", saved(tmp_path, text)) == INPUTS


def test_flags_take_precedence(tmp_path):
    schema = saved(
        tmp_path, json.dumps({"feature": [ITEM, *(column(n, "categorical") for n in "ab")]})
    )
    flags = "--feature", "a:3,b:none,c:float", "--set", "vocab=512"
    expected = {"item/list": "512", "next_item_id": "512", "a": "3", "c": ""}
    assert inputs_under("--schema", schema, *flags) == expected
    assert "no such feature" in meshc("check", "next-item", "--feature", "b:none", status=2).stderr


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("", "no Merlin schema"),
        ('{"feature": [', "not valid JSON"),
        ('feature { name: "a"\n', "expected '}' before the end"),
        ('feature { name: "a\n" }', 'expected a closing "'),
        ('feature { name "a" }', "expected ':' or '{' at '\"a\" }'"),
        ('feature { name: "a" name: "b" }', "has its name twice"),
        ("a {" * 100, "at most 64 levels"),
        ([{}], "has no name"),
        ([ITEM, ITEM], "lists 'item/list' twice"),
        ([column("time")], "is tagged as an input"),
        ([ITEM, column("shop", "categorical")], "'shop' in .* has no int_domain with a max"),
        ([ITEM, column("shop", "categorical", largest="3000000000")], "is no id"),
        ([column("id", "item_id", largest=9)], "needs a session in each"),
        ([column("price", "continuous")], "tags no column as item_id"),
        ([ITEM, column("id", "item_id", largest=9)], "tags both"),
    ],
)
def test_faults_are_named(contents, words, tmp_path):
    text = contents if isinstance(contents, str) else json.dumps({"feature": contents})
    [error] = check("next-item", "--schema", saved(tmp_path, text), status=1)["diagnostics"]
    assert re.search(words, error["message"])


def test_a_manifest_finds_it_beside_itself(tmp_path):
    saved(tmp_path, PBTXT)
    (manifest := tmp_path / "layouts.toml").write_text(
        '[[check]]\nname = "items"\nmodel = "next-item"\nschema = "schema"\nmesh = "model:2"\n'
    )
    result = meshc("check", manifest, status=1)
    assert "501" in result.stdout + result.stderr


@pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}; set MESHC_DATA")
def test_transformers4recs_sessions_train_from_their_schema(tmp_path):
    folder = DATA / "parquet/transformers4rec"
    flags = "--schema", folder / "sequences.schema.json", "--set", "d_model=16,length=4"
    executable = build("next-item", tmp_path / "train", *flags)
    outputs = "--metrics", tmp_path / "metrics", "--save", tmp_path / "weights"
    run(executable, "--data", folder / "sequences.parquet", "--steps", 80, "--lr", 0.01, *outputs)
    losses = [line["loss"] for line in read_metrics(tmp_path / "metrics")]
    assert sum(losses[-10:]) / 10 < losses[0] - 1
    weights = read_weights(tmp_path / "weights")
    assert len(weights["items.weight"]) == 51997
    assert len(weights["features.category/list.weight"]) == 333
    assert sum(name.startswith("features.") for name in weights) == 13
