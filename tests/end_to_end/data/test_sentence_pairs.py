"""BERT's inputs, from the four kinds of HDF5 shard, from Parquet rows and from plain tokens."""

import json

import h5py
import numpy as np
import pytest
from support.commands import run
from support.training import train, write_tensors

from . import files
from .files import CLS, IGNORED, LENGTH, MASK, SEP, examples, megatron, padded, parquet, refusal


def sample(random):
    length = int(random.integers(5, LENGTH + 1))
    positions = np.sort(random.choice(np.arange(1, length), random.integers(0, 5), replace=False))
    return {
        "input_ids": random.integers(0, files.VOCAB, length),
        "segment_ids": np.arange(length) > 2,
        "masked_lm_positions": positions,
        "masked_lm_ids": random.integers(0, files.VOCAB, len(positions)),
        "next_sentence_labels": random.integers(0, 2),
    }


SAMPLES = [sample(np.random.default_rng(seed)) for seed in range(200)]


def expected(row):
    labels = np.full(LENGTH, IGNORED)
    labels[row["masked_lm_positions"]] = row["masked_lm_ids"]
    return {
        "input_ids": padded(row["input_ids"].tolist()),
        "token_type_ids": padded(row["segment_ids"].astype(int).tolist()),
        "attention_mask": padded([1] * len(row["input_ids"])),
        "labels": labels.tolist(),
        "next_sentence_label": [int(row["next_sentence_labels"])],
    }


EXPECTED = [expected(row) for row in SAMPLES]


def write_fixed(file, dtype, width, **options):
    rows = [row | {"input_mask": np.ones_like(row["input_ids"])} for row in SAMPLES]
    for name in ("input_ids", "input_mask", "segment_ids", "masked_lm_positions", "masked_lm_ids"):
        values = [padded(row[name], 6 if "masked" in name else width) for row in rows]
        kind = "i1" if name in ("input_mask", "segment_ids") else dtype
        file.create_dataset(name, data=np.array(values, kind), **options)
    file["next_sentence_labels"] = np.array([row["next_sentence_labels"] for row in rows], "i1")


def write_lists(file, rows):
    for name in rows[0]:
        if np.ndim(rows[0][name]) == 0:
            file[name] = np.array([row[name] for row in rows], "i1")
            continue
        kind = np.dtype("i1" if name in ("segment_ids", "next_sentence_labels") else "i2")
        dataset = file.create_dataset(name, (len(rows),), h5py.vlen_dtype(kind), compression=0)
        for number, row in enumerate(rows):
            dataset[number] = np.asarray(row[name], kind)


def packed(rows):
    lengths = [len(row["input_ids"]) for row in rows]
    shifted = [
        row | {"masked_lm_positions": row["masked_lm_positions"] + sum(lengths[:number])}
        for number, row in enumerate(rows)
    ]
    return {name: np.hstack([row[name] for row in shifted]) for name in rows[0]} | {
        "packed_input_len": lengths,
        "packed_masked_lm_len": [len(row["masked_lm_ids"]) for row in rows],
    }


PACKS = [packed(SAMPLES[:1]), *(packed(SAMPLES[row : row + 3]) for row in range(1, 200, 3))]
VARIANTS = {
    "a.hdf5": lambda file: write_fixed(file, "i4", LENGTH, compression="gzip"),
    "lzf.h5": lambda file: write_fixed(file, "i4", LENGTH, compression="lzf", shuffle=True),
    "wider.h5": lambda file: write_fixed(file, ">i2", 2 * LENGTH),
    "part_0.hdf": lambda file: write_lists(file, SAMPLES),
    "output_00000": lambda file: write_lists(file, PACKS),
}


def shard(path, write):
    with h5py.File(path, "w") as file:
        write(file)
    return path


@pytest.mark.parametrize("name", VARIANTS)
def test_each_kind_of_shard_gives_the_same_examples(bert, tmp_path, name):
    path = shard(tmp_path / name, VARIANTS[name])
    assert examples(bert, 201, "--data", path) == [*EXPECTED, EXPECTED[0]]
    assert sorted(map(str, examples(bert, 200, "--data", path, shuffle=True))) == sorted(
        map(str, EXPECTED)
    )


def test_a_shard_trains_as_its_tensors_do(bert, tmp_path):
    tensors = {name: np.array([row[name] for row in EXPECTED]).squeeze() for name in EXPECTED[0]}
    losses = [
        train(bert, "--data", path, "--no-shuffle", "--steps", 5).losses
        for path in (
            write_tensors(tmp_path / "d.safetensors", tensors),
            shard(tmp_path / "d.hdf5", VARIANTS["output_00000"]),
        )
    ]
    assert losses[0] == losses[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"packed_input_len": [5, 5, 50]}, "'packed_input_len' adds up to 60 in row 1"),
        ({"next_sentence_labels": [0]}, "'next_sentence_labels' has 1 values in row 1"),
        ({"segment_ids": [0]}, "'segment_ids' has 1 values in row 1"),
        ({"masked_lm_positions": PACKS[1]["masked_lm_positions"] * 0 + 99}, "holds 99 in row 1"),
        ({"masked_lm_ids": PACKS[1]["masked_lm_ids"] + 1000}, "'masked_lm_ids' holds 1"),
    ],
)
def test_a_bad_row_of_a_shard_is_named(bert, tmp_path, change, words):
    path = shard(tmp_path / "d.hdf5", lambda file: write_lists(file, [PACKS[0], PACKS[1] | change]))
    assert words in refusal(bert, "--data", path)


def test_a_bad_shard_is_named(bert, tmp_path):
    path = shard(tmp_path / "d.hdf5", lambda file: write_lists(file, [{"ids": [1]}]))
    assert "it holds: ids" in refusal(bert, "--data", path)
    path.write_bytes(shard(path, VARIANTS["a.hdf5"]).read_bytes()[:-100])
    message = refusal(bert, "--data", path)
    assert message.startswith(f"error: {path} is truncated")


def test_rows_and_packed_sequences_without_tokens_are_no_examples(bert, tmp_path):
    def with_padding(file):
        write_fixed(file, "i4", LENGTH)
        file["input_mask"][1] = 0

    path = shard(tmp_path / "d.hdf5", with_padding)
    assert examples(bert, 2, "--data", path) == [EXPECTED[0], EXPECTED[2]]
    assert "200 rows, 1 skipped, 199 examples" in run(bert, "--check-data", "--data", path).stdout
    nothing = {name: np.zeros(0, int) for name in SAMPLES[0]} | {"next_sentence_labels": 0}
    shard(path, lambda file: write_lists(file, [packed([SAMPLES[0], nothing, SAMPLES[1]])]))
    assert examples(bert, 3, "--data", path) == [*EXPECTED[:2], EXPECTED[0]]


def test_long_rows_and_many_labels_are_errors(bert, tmp_path):
    labels = [IGNORED, 8] + [IGNORED] * 17 + [9]
    path = parquet(tmp_path / "d.parquet", {"input_ids": [[*range(20)]], "labels": [labels]})
    assert "has 20 values in row 0, over length=16; pass --truncate" in refusal(
        bert, "--data", path
    )
    (row,) = examples(bert, 1, "--data", path, "--truncate")
    assert (row["input_ids"], row["labels"]) == (list(range(LENGTH)), labels[:LENGTH])
    parquet(path, {"input_ids": [[1] * 5], "labels": [[1] * 5]})
    assert "5 labels in row 0, over max_predictions=4" in refusal(bert, "--data", path)


def unmasked(row):
    return [
        token if label == IGNORED else label
        for token, label in zip(row["input_ids"], row["labels"], strict=True)
    ]


def test_pairs_and_masks_are_made_from_tokens(bert, tmp_path):
    pieces, piece = 70, LENGTH - 3
    stream = np.arange(files.FIRST_WORD, files.FIRST_WORD + pieces * piece)
    prefix = megatron(tmp_path / "set", np.array_split(stream, 9))
    assert "--tokenizer" in refusal(bert, "--data", prefix)
    flags = ("--tokenizer", files.tokenizer(tmp_path / "tokenizer"))
    rows = examples(bert, 20 * pieces, "--data", prefix, *flags)
    shown = []
    for number, row in enumerate(rows):
        tokens = unmasked(row)
        middle = tokens.index(SEP)
        first, second = tokens[1:middle], tokens[middle + 1 : -1]
        assert (tokens[0], tokens[-1]) == (CLS, SEP)
        assert first == stream[number % pieces * piece :][: len(first)].tolist()
        assert second == list(range(second[0], second[-1] + 1))
        assert row["next_sentence_label"] == [second[0] != first[-1] + 1]
        assert row["token_type_ids"] == padded([0] * (middle + 1), padding=1)
        assert row["attention_mask"] == [1] * LENGTH
        pairs = [p for p in zip(row["input_ids"], row["labels"], strict=True) if p[1] != IGNORED]
        assert len(pairs) == round(0.15 * piece)
        assert all(label >= files.FIRST_WORD for _, label in pairs)
        shown += ["mask" if a == MASK else "same" if a == b else "other" for a, b in pairs]
    shares = [shown.count(kind) / len(shown) for kind in ("mask", "same", "other")]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.03)
    assert np.mean([row["next_sentence_label"] for row in rows]) == pytest.approx(0.5, abs=0.05)
    assert rows[:pieces] != rows[pieces : 2 * pieces]

    lists = parquet(tmp_path / "d.parquet", {"input_ids": np.array_split(stream, 5)})
    assert examples(bert, pieces, "--data", lists, *flags) == rows[:pieces]
    assert examples(bert, pieces, "--data", lists, *flags, "--seed", 1) != rows[:pieces]
    evaluated = [examples(bert, 9, "--eval-data", lists, *flags, "--seed", seed) for seed in (0, 1)]
    assert evaluated[0] == evaluated[1]


def second_sentence(row):
    tokens = unmasked(row)
    return tokens[tokens.index(SEP) + 1 : -1]


@pytest.mark.parametrize("shuffle", [False, True])
def test_random_sentences_come_from_all_of_a_pass_and_no_other(bert, tmp_path, shuffle):
    # A piece repeats one token, which tells its block of the stream and whether it is held out.
    pieces = np.arange(4 * 2520)
    ids = files.FIRST_WORD + pieces // 2520 * 2 + (pieces % 4 == 1)
    path = parquet(tmp_path / "d.parquet", {"input_ids": np.repeat(ids, LENGTH - 3)})
    flags = ("--tokenizer", files.tokenizer(tmp_path / "t"), "--eval-fraction", 0.25)
    rows = examples(bert, 600, "--data", path, *flags, shuffle=shuffle)
    for own, first_id in (rows[:600], files.FIRST_WORD), (rows[600:], files.FIRST_WORD + 1):
        drawn = [
            row for row in own if unmasked(row)[1] == first_id and row["next_sentence_label"][0]
        ]
        assert {second_sentence(row)[0] for row in drawn} == set(range(first_id, first_id + 8, 2))


def test_tokenized_rows_are_masked_as_they_stand(bert, tmp_path):
    ids = [CLS, 20, SEP, 30, SEP, 40]
    path = parquet(tmp_path / "d.parquet", {"input_ids": [ids], "attention_mask": [[1] * 5 + [0]]})
    flags = ("--data", path, "--tokenizer", files.tokenizer(tmp_path / "t"))
    assert "labels drawn" in run(bert, *flags, "--steps", 1).stderr
    rows = examples(bert, 30, *flags)
    assert all(unmasked(row) == padded(ids) for row in rows)
    assert set(files.joined(rows, "labels")) == {IGNORED, 20, 30}


def test_special_tokens_are_looked_up(bert, tmp_path):
    flags = ("--data", megatron(tmp_path / "set", [np.arange(10, 50)]), "--tokenizer", tmp_path)
    assert "holds no tokenizer.json" in run(bert, *flags, status=1).stderr
    (tmp_path / "vocab.txt").write_bytes(b"\xef\xbb\xbf<s>\r\n[SEP]\r\nword\r\n[MASK]\r\n")
    assert "has no cls_token '[CLS]'" in run(bert, *flags, status=1).stderr
    names = {"cls_token": {"content": "<s>"}}
    (tmp_path / "special_tokens_map.json").write_text(json.dumps(names))
    tokens = unmasked(examples(bert, 1, *flags)[0])
    assert (tokens[0], tokens[-1]) == (0, 1)
    (tmp_path / "vocab.txt").write_text("word\n" * 2000 + "<s>\n")
    assert "gives <s> the id 2000" in run(bert, *flags, status=1).stderr


@pytest.mark.parametrize(
    ("name", "line_end", "tail"),
    [("vocab.txt", "\n", "\n" * 200), ("VOCAB.TXT", " \r\n", " \r\n"), ("vocab.txt", "\r", "")],
    ids=["empty rows", "capitals and spaces", "carriage returns"],
)
def test_a_vocabulary_reads_as_people_save_it(bert, tmp_path, name, line_end, tail):
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", *(f"word{i}" for i in range(46))]
    (tmp_path / "clean.txt").write_text("\n".join(tokens))
    (tmp_path / name).write_bytes((line_end.join(tokens) + tail).encode())
    flags = "--data", megatron(tmp_path / "set", [np.arange(10, 50)]), "--tokenizer"
    clean = examples(bert, 200, *flags, tmp_path / "clean.txt")
    assert examples(bert, 200, *flags, tmp_path / name) == clean
