"""tools/tokenize on tables, and what it installs."""

import shutil
import sys

import pyarrow.parquet as pq
import pytest
from support.commands import run
from support.paths import ROOT

from . import files
from .files import tokenize


@pytest.fixture
def tokenizer(tmp_path):
    return files.tokenizer(tmp_path / "tokenizer")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", 'id,text\n1,"w11\nw12"\n2,\n3,w13\n'),
        ("d.CSV", '\ufeff\r\n Text ;a,b\r\n"w11\r\nw12";1,5\r\n;\r\n;2\r\n\r\nw13;3'),
        ("d.csv", 'sep=,\nid, text\n1, "w11 w12"\n2, ""\n3, w13\n'),
        ("d.tsv", "id\ttext\n1,5\tw11 w12\n2\t\n3\tw13\n"),
    ],
)
def test_each_row_of_a_table_is_a_document(tokenizer, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    tokenize(tokenizer, "--text-key", "text", tmp_path / name, "-o", tmp_path / "out")
    assert pq.read_table(tmp_path / "out")["input_ids"].to_pylist() == [[11, 12], [], [13]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("d.csv", "id,body\n1,w11\n", "d.csv:1: the header needs one column 'text', but has 0"),
        ("d.csv", "text,text\nw11,w12\n", "but has 2"),
        ("d.csv", 'text\n"w11\nw12"\nw13, w14\n', "d.csv:4: this row has 2 fields"),
        ("d.csv", 'id,text\n1,"w11\n2,w12\n', "d.csv:2: this row's quotes do not pair up"),
        ("d.txt", "id,text\n1,w11\n", "is read as plain text, but --text-key needs"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tokenizer, tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    flags = "--text-key", "text", tmp_path / name, "-o", tmp_path / "out"
    assert words in tokenize(tokenizer, *flags, status=1).stderr


@pytest.mark.parametrize("name", ["d.txt", "d.jsonl", "d.csv"])
def test_a_git_lfs_pointer_is_no_text(tokenizer, tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:ab\n")
    job = tokenize(tokenizer, tmp_path / name, "-o", tmp_path / "out", status=1)
    assert "git lfs pull" in job.stderr


def test_an_installed_tool_finds_the_helper(tokenizer, tmp_path):
    share = tmp_path / "share/meshc"
    shutil.copytree(ROOT / "runtime/data/text", share / "runtime/data/text")
    tool = shutil.copy(ROOT / "tools/scripts/tokenize_files.py", share)
    source = files.parquet(tmp_path / "d.parquet", {"text": ["w11 w12"]})
    run(sys.executable, tool, "--tokenizer", tokenizer, source, "-o", tmp_path / "out")
    assert pq.read_table(tmp_path / "out")["input_ids"].to_pylist() == [[11, 12]]


def test_the_help_installs_nothing(tmp_path):
    for folder in "tools/scripts", "runtime/data/text/helper":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "tools/tokenize", tmp_path / "tools")
    assert "--text-key" in run(tmp_path / "tools/tokenize", "--help").stdout
    assert "usage" in run(tmp_path / "tools/tokenize", status=2).stderr
    assert not (tmp_path / "build").exists()
