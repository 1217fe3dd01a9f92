"""Writes data files as other programs do, and reads back what an executable makes of them."""

import gzip
import json
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.commands import run
from support.paths import ROOT

LENGTH, VOCAB = 16, 1000
IGNORED = -100

# None of these has its usual id.
SPECIAL = {"[PAD]": 0, "[UNK]": 3, "[CLS]": 7, "[SEP]": 5, "[MASK]": 6, "</s>": 2}
CLS, SEP, MASK = (SPECIAL[token] for token in ("[CLS]", "[SEP]", "[MASK]"))
SENTINELS = [VOCAB - 1 - number for number in range(4)]
FIRST_WORD, END_OF_WORDS = 10, VOCAB - len(SENTINELS)


def examples(executable, count, *flags, shuffle=False) -> list[dict]:
    order = () if shuffle else ("--no-shuffle",)
    printed = run(executable, "--print-examples", count, *order, *flags).stdout
    return [json.loads(line) for line in printed.splitlines()]


def joined(rows: list[dict], name="input_ids") -> list[int]:
    return [value for row in rows for value in row[name]]


def refusal(executable, *flags) -> str:
    """A job and --check-data must both refuse."""
    job = run(executable, "--steps", 1, *flags, status=1).stderr
    assert "step 1" not in job
    assert "error: " in run(executable, "--check-data", *flags, status=1).stderr
    return job


def padded(values, length=LENGTH, padding=0) -> list:
    return [*values, *[padding] * (length - len(values))]


def int_lists(rows) -> pa.Array:
    return pa.array(rows, pa.list_(pa.int32()))


def parquet(path: Path, columns: dict, **options) -> Path:
    pq.write_table(pa.table(columns), path, **options)
    return path


def json_lines(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def arrow(path: Path, table: pa.Table, new=pa.ipc.new_stream, **options) -> Path:
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return path


def gzipped(path: Path) -> Path:
    zipped = Path(f"{path}.gz")
    zipped.write_bytes(gzip.compress(path.read_bytes()))
    return zipped


def megatron(prefix: Path, documents, dtype="<u2", code=8) -> Path:
    lengths = np.array([len(document) for document in documents], "<i4")
    offsets = (np.cumsum(lengths) - lengths).astype("<i8") * np.dtype(dtype).itemsize
    bounds = np.arange(len(documents) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(bounds))
    Path(f"{prefix}.idx").write_bytes(
        header + lengths.tobytes() + offsets.tobytes() + bounds.tobytes()
    )
    Path(f"{prefix}.bin").write_bytes(np.concatenate(documents).astype(dtype).tobytes())
    return prefix


def vocabulary() -> dict[str, int]:
    ids = SPECIAL | {f"<extra_id_{number}>": token for number, token in enumerate(SENTINELS)}
    return ids | {f"w{token}": token for token in range(VOCAB) if token not in ids.values()}


def tokenize(tokenizer: Path, *flags, status=0):
    tool = ROOT / "tools/scripts/tokenize_files.py"
    return run(sys.executable, tool, "--tokenizer", tokenizer, *flags, status=status)


def tokenizer(folder: Path) -> Path:
    """Reads the word w17 as the id 17, and ends a text with </s>."""
    folder.mkdir()
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"id": "</s>", "type_id": 0}
    description = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, {"SpecialToken": end}],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [2], "tokens": ["</s>"]}},
        },
        "model": {"type": "WordLevel", "vocab": vocabulary(), "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder
