"""T5's inputs, from pairs and from plain tokens, and the tool that tokenizes both."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from . import files
from .files import IGNORED, SENTINELS, SPECIAL, examples, padded, parquet, refusal, tokenize

END = SPECIAL["</s>"]


@pytest.fixture
def tokenizer(tmp_path):
    return files.tokenizer(tmp_path / "tokenizer")


def test_pairs_are_tokenized_and_padded(t5, tokenizer, tmp_path):
    records = [{"q": "w11 w12", "a": "w13"}, {"q": "w14", "a": None}, {"q": "w15", "a": "w16 w17"}]
    source, path = tmp_path / "pairs.JSONL", tmp_path / "d.parquet"
    source.write_text("\r\n\r\n".join(map(json.dumps, records)), encoding="utf-8-sig")
    tokenize(tokenizer, source, "-o", path, "--text-key", "q", "--label-key", "a")
    assert examples(t5, 2, "--data", path) == [
        {
            "input_ids": padded(ids),
            "attention_mask": padded([1] * len(ids)),
            "labels": padded(labels, 8, IGNORED),
        }
        for ids, labels in [([11, 12, END], [13, END]), ([15, END], [16, 17, END])]
    ]


def test_a_long_text_is_one_document(tokenizer, tmp_path):
    words = [10 + number % 900 for number in range(30000)]
    source, path = tmp_path / "a.txt", tmp_path / "d.parquet"
    source.write_text("".join(f"w{word}\n" for word in words))
    tokenize(tokenizer, source, source, "-o", path, "--append", "[SEP]")
    rows = pq.read_table(path).to_pylist()
    assert len(rows) > 2
    assert files.joined(rows) == [*words, SPECIAL["[SEP]"]] * 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"text": "w11"}\n{"body": "w11"}', "a.jsonl:2: no key 'text'; it has: body"),
        (b'{"text": 5}', "not a string"),
        (b'{\n"text": "w11"}', "a.jsonl:1: not one JSON object a line"),
        ('{"text": "w11"}'.encode("utf-16"), "not UTF-8"),
        (b'{"text": "w11 \\ud83d"}', "a.jsonl:1: 'text' holds the lone surrogate"),
        (b"", "no text"),
    ],
)
def test_the_tool_names_bad_text_and_writes_nothing(tokenizer, tmp_path, content, words):
    source = tmp_path / "a.jsonl"
    source.write_bytes(content)
    assert words in tokenize(tokenizer, source, "-o", tmp_path / "d.parquet", status=1).stderr
    assert "is an input" in tokenize(tokenizer, source, "-o", source, status=1).stderr
    assert sorted(tmp_path.iterdir()) == [source, tokenizer]


def test_long_rows_need_truncate(t5, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [[1], [2]], "labels": [[1], [*range(9)]]})
    assert "'labels' has 9 values in row 1, over target_length=8" in refusal(t5, "--data", path)
    assert examples(t5, 2, "--data", path, "--truncate")[1]["labels"] == list(range(8))


def restored(row):
    """Puts each span of the labels back in place of its sentinel."""
    spans = {}
    for label in row["labels"][: row["labels"].index(END)]:
        if label in SENTINELS:
            span = spans[label] = []
        else:
            span.append(label)
    tokens = row["input_ids"][: row["input_ids"].index(END)]
    assert [token for token in tokens if token in SENTINELS] == SENTINELS[: len(spans)]
    assert row["attention_mask"] == padded([1] * (len(tokens) + 1))
    return [value for token in tokens for value in spans.get(token, [token])]


def test_spans_are_cut_from_tokens(t5, tokenizer, tmp_path):
    stream = np.arange(files.FIRST_WORD, files.END_OF_WORDS)
    path = parquet(tmp_path / "d.parquet", {"input_ids": np.array_split(stream, 7), "y": range(7)})
    message = refusal(t5, "--data", path)
    assert "no column 'labels'; it holds: input_ids, y" in message
    assert "--tokenizer" in message
    rows = examples(t5, 50, "--data", path, "--tokenizer", tokenizer)
    # 17 tokens, of which 3 are hidden in one span, fill the 16 positions.
    assert [token for row in rows for token in restored(row)] == stream[: 50 * 17].tolist()
    assert {row["labels"].index(END) for row in rows} == {4}
