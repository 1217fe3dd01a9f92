"""Text goes straight in: what each set of columns becomes, from files as people save them."""

import json

import pyarrow as pa
import pytest
from support.commands import run
from support.training import initial_weights, read_metrics

from . import files
from .files import IGNORED, SPECIAL, arrow, examples, gzipped, joined, json_lines, padded, parquet

END = SPECIAL["</s>"]
PAIRS = [{"prompt": "w11 w12\n", "completion": "w13"}, {"prompt": "w14 ", "completion": "w15 w16"}]
PAIR_EXAMPLES = [
    {"input_ids": padded(ids), "labels": padded(labels, padding=IGNORED)}
    for ids, labels in [
        ([11, 12, 13, END], [IGNORED, IGNORED, 13, END]),
        ([14, 15, 16, END], [IGNORED, 15, 16, END]),
    ]
]


@pytest.fixture
def tokenizer(tmp_path):
    return "--tokenizer", files.tokenizer(tmp_path / "tokenizer")


def failure(executable, *flags) -> str:
    return run(executable, "--check-data", *flags, status=1).stderr


def test_every_format_gives_the_same_examples(gpt, tokenizer, tmp_path):
    (folder := tmp_path / "data").mkdir()
    table = pa.Table.from_pylist(PAIRS)
    texts = {
        "clean.csv": 'prompt,completion\n"w11 w12\n",w13\nw14 ,w15 w16\n',
        "d.CSV": '\ufeff\r\n Prompt ;n;COMPLETION\r\n"w11 w12\r\n";1,5;w13\r\n;;\r\nw14 ;;w15 w16',
        "joined.tsv": 'prompt\tcompletion\n"w11 w12\n"\tw13\nprompt\tcompletion\nw14 \tw15 w16\n',
        "windows.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, PAIRS)).replace("pro", "Pro"),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    json_lines(folder / "d.jsonl", PAIRS)
    parquet(folder / "d.parquet", table)
    arrow(folder / "stream.arrow", table)
    arrow(folder / "file.arrow", table, pa.ipc.new_file, compression="lz4")
    zipped = [gzipped(path) for path in sorted(folder.iterdir())]
    rows = examples(gpt, 99, "--eval-data", folder, *tokenizer)
    assert [row.pop("source_row") for row in rows] == list(range(4 * len(zipped)))
    assert rows == PAIR_EXAMPLES * 2 * len(zipped)


def test_documents_get_their_special_tokens_and_the_end_token(tokens, tokenizer, tmp_path):
    (tokenizer[1] / "tokenizer_config.json").write_text('{"eos_token": {"content": "[SEP]"}}')
    table = json_lines(tmp_path / "d.jsonl", [{"text": text} for text in ("w11 w12", None, "w13")])
    words = [10 + number % 900 for number in range(40001)]
    (tmp_path / "d.txt").write_text(" ".join(f"w{word}" for word in words))
    rows = examples(tokens, 10**6, "--eval-data", table, tmp_path / "d.txt", *tokenizer)
    assert joined(rows) == [11, 12, END, files.SEP, 13, END, files.SEP, *words, END, files.SEP]


def test_the_tokenizer_is_that_of_init(gpt, tokenizer, tmp_path):
    flags = "--data", json_lines(tmp_path / "d.jsonl", PAIRS)
    assert "give --tokenizer DIR, or --init a folder" in failure(gpt, *flags)
    assert examples(gpt, 2, *flags, "--init", tokenizer[1]) == PAIR_EXAMPLES


def test_t5_takes_an_input_and_a_target_and_keeps_their_end_tokens(t5, tokenizer, tmp_path):
    path = json_lines(tmp_path / "d.jsonl", [{"q": "w11 w12", "a": "w13 " * 9}])
    flags = "--data", path, *tokenizer
    assert "it holds: a, q" in failure(t5, *flags)
    flags += "--column", "prompt=q", "--column", "completion=a"
    assert "has 10 values in row 0, over target_length=8" in failure(t5, *flags)
    assert examples(t5, 1, *flags, "--truncate") == [
        {
            "input_ids": padded([11, 12, END]),
            "attention_mask": padded([1] * 3),
            "labels": [*[13] * 7, END],
        }
    ]


def test_ambiguous_columns_are_listed(gpt, tokenizer, tmp_path):
    rows = [pair | {"text": "w20", "id": 1} for pair in PAIRS]
    flags = "--data", json_lines(tmp_path / "d.jsonl", rows), *tokenizer
    assert (
        "is ambiguous: it could give 'text', or 'prompt' and 'completion'; "
        "it has: prompt, completion, text, id"
    ) in failure(gpt, *flags)
    assert examples(gpt, 2, *flags, "--column", "prompt=prompt") == PAIR_EXAMPLES


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (
            "d.csv",
            b"My data\ntext\nw11\n",
            "needs columns 'text', or 'prompt' and 'completion', or",
        ),
        ("d.csv", b"text\nw11, w12\n", "d.csv:2: this row has 2 fields"),
        ("d.tsv", b'text\tn\n"w11\t1\nw12\t2\nw13"\t3\n', "d.tsv:2: a quote opens a field"),
        ("d.csv", b"text\ncaf\xe9\n", "d.csv is not UTF-8"),
        ("d.json", b'[\n{"text": "w11"}\n]', "jq -c"),
        ("d.jsonl", '{"text": "w11"}'.encode("utf-16"), "is UTF-16"),
        (
            "d.jsonl",
            b'{"text": "w11"}\n\n{"body": "w11"}',
            "d.jsonl:3: no key 'text'; it has: body",
        ),
        ("d.jsonl", b'{"text": "w11"}\n{"text": "w1', "d.jsonl:2: not one JSON object a line"),
        ("d.jsonl.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab", "truncated"),
    ],
)
def test_what_could_be_misread_is_refused(gpt, tokenizer, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in failure(gpt, "--data", tmp_path / name, *tokenizer)


def test_a_token_that_only_the_config_adds_is_not_split(gpt, tokenizer, tmp_path):
    added = {"added_tokens_decoder": {"900": {"content": "<think>"}}}
    (tokenizer[1] / "tokenizer_config.json").write_text(json.dumps(added))
    assert (
        examples(gpt, 2, "--data", json_lines(tmp_path / "a.jsonl", PAIRS), *tokenizer)
        == PAIR_EXAMPLES
    )
    path = json_lines(tmp_path / "b.jsonl", [{"text": "w11 <think>"}])
    assert "has the token <think>" in failure(gpt, "--data", path, *tokenizer)


def test_one_space_in_a_header_strips_none_from_the_fields(gpt, tokenizer, tmp_path):
    (tmp_path / "d.csv").write_text("prompt,completion, n\nw14, w15 w16,1\n")
    assert examples(gpt, 9, "--eval-data", tmp_path / "d.csv", *tokenizer)[0][
        "input_ids"
    ] == padded([14, 15, 16, END])


def test_bytes_are_not_served_from_the_cache_of_tokens(tokens, tokenizer, tmp_path):
    (tmp_path / "d.txt").write_text("w11 w12")
    flags = "--eval-data", gzipped(tmp_path / "d.txt"), *tokenizer
    assert joined(examples(tokens, 1, *flags)) == [11, 12]
    assert joined(examples(tokens, 1, *flags, "--bytes")) == list(b"w1")


def test_prompts_are_predicted_apart(tokens, tokenizer, tmp_path):
    path = json_lines(tmp_path / "d.jsonl", [{"prompt": text} for text in ("w11", "", "w12")])
    flags = "--eval-data", path, "--predict", tmp_path / "out.jsonl", *tokenizer
    run(tokens, "--steps", 0, "--init", initial_weights(tokens), *flags)
    assert read_metrics(tmp_path / "out.jsonl") == [
        {"row": 0, "ids": [11, END]},
        {"row": 2, "ids": [12, END]},
    ]


def labelled(path, *labels):
    path.write_text("Text,Label\n" + "".join(f"w11,{label}\n" for label in labels))
    return path


def label_ids(classifier, count, *flags) -> list[int]:
    return joined(examples(classifier, count, *flags), "labels")


def test_a_classifier_takes_texts_and_pairs(classifier, tokenizer, tmp_path):
    rows = [{"text": "w11", "label": 2}, {"text": "w12", "text_pair": "w13 w14", "label": 1.0}]
    path = json_lines(tmp_path / "d.jsonl", [*rows, {"text": "w15 " * 20, "label": 0}])
    assert "over length=8" in failure(classifier, "--data", path, *tokenizer)
    assert examples(classifier, 3, "--data", path, *tokenizer, "--truncate") == [
        {
            "input_ids": padded(ids, 8),
            "attention_mask": padded([1] * len(ids), 8),
            "token_type_ids": padded(types, 8),
            "labels": [label],
        }
        for ids, types, label in [
            ([11, END], [], 2),
            ([12, 13, 14], [0, 1, 1], 1),
            ([*[15] * 7, END], [], 0),
        ]
    ]


def test_names_of_labels_get_the_same_ids_in_every_pass(classifier, tokenizer, tmp_path):
    train = "--data", labelled(tmp_path / "train.csv", "pos", "neg ", "mid"), *tokenizer
    test = "--eval-data", labelled(tmp_path / "test.csv", "pos")
    assert label_ids(classifier, 3, *train, *test) == [2, 1, 0, 2]

    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text('{"label2id": {"pos": 0, "mid": 1, "neg": 2}}')
    assert label_ids(classifier, 3, *train, *test, "--init", model) == [0, 2, 1, 0]
    unknown = "--eval-data", labelled(tmp_path / "unknown.csv", "Pos")
    for flags in train, (*tokenizer, "--init", model):
        assert "unknown.csv has the label 'Pos'" in failure(classifier, *flags, *unknown)

    (model / "config.json").write_text('{"label2id": {"pos": 0, "other": 1}}')
    assert label_ids(classifier, 3, *train, "--init", model) == [2, 1, 0]
    many = labelled(tmp_path / "many.csv", *"abcd")
    assert "rebuild with --set classes=4" in failure(classifier, "--data", many, *tokenizer)


def test_two_spellings_of_a_label_are_pointed_out(classifier, tokenizer, tmp_path):
    path = labelled(tmp_path / "d.csv", "pos", "neg", "Pos.")
    check = run(classifier, "--check-data", "--no-shuffle", "--data", path, *tokenizer)
    assert "'Pos.' and 'pos' are two classes" in check.stderr
    assert "[[pos]]" in check.stdout


def test_a_classifier_predicts_texts_without_labels(classifier, tokenizer, tmp_path):
    def predicted(path):
        out = tmp_path / "out.jsonl"
        run(classifier, "--steps", 0, *start, "--eval-data", path, "--predict", out, *tokenizer)
        return read_metrics(out)

    start = "--init", initial_weights(classifier)
    bare = parquet(tmp_path / "d.parquet", {"text": ["w11"]})
    assert predicted(bare) == predicted(labelled(tmp_path / "d.csv", "pos"))
