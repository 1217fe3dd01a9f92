"""Turns text or a table of texts into a Parquet file of token ids, with a Hugging Face tokenizer.

A .jsonl, .ndjson or .json file has a document on each line. A .csv, .tsv, .parquet or .arrow file
has one in each row. Any other file is one document. Each may be gzipped.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# The executables' own helper lies below this folder once installed, and else below the root.
sys.dont_write_bytecode = True
sys.path[:0] = [
    str(Path(__file__).resolve().parent / root / "runtime/data/text/helper")
    for root in (".", "../..")
]

from encoder import Encoder
from records import TABLES, Failure, as_text, parts_of, require, require_characters, suffix_of

GROUP_CHARACTERS = 1 << 22
# A shuffled job decodes a page to reach a row.
PAGE_BYTES = 1 << 16


@dataclass
class Row:
    texts: list[str]  # One for each column.
    ends_document: bool = True


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tokenize", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="in UTF-8")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.parquet")
    parser.add_argument(
        "--tokenizer", type=Path, required=True, metavar="DIR", help="holds tokenizer.json"
    )
    parser.add_argument(
        "--text-key", metavar="KEY", help="the key or column that gives input_ids (default: text)"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--label-key", metavar="KEY", help="gives labels; both then get their special tokens"
    )
    kind.add_argument("--append", metavar="TOKEN", help="ends each document with this token")
    return parser.parse_args()


def rows_of(path: Path, keys: list[str]) -> Iterator[Row]:
    if (table := TABLES.get(suffix_of(path))) is None:
        yield from (Row([text], is_last) for text, is_last in parts_of(path))
        return
    for place, values in table(path, keys, "choose with --text-key and --label-key").records(keys):
        pairs = zip(keys, values, strict=True)
        yield Row([as_text(value, f"{place}: '{key}'") for key, value in pairs])


def check_keys_apply(arguments: argparse.Namespace) -> None:
    plain = [path for path in arguments.files if suffix_of(path) not in TABLES]
    if plain and arguments.label_key is not None:
        flag = "--label-key"
    elif plain == arguments.files and arguments.text_key is not None:
        flag = "--text-key"
    else:
        return
    raise Failure(f"{plain[0]} is read as plain text, but {flag} needs a .jsonl, .csv or .tsv file")


def groups_of_rows(paths: list[Path], keys: list[str]) -> Iterator[list[Row]]:
    group: list[Row] = []
    characters = 0
    for path in paths:
        for row in rows_of(path, keys):
            group.append(row)
            characters += 1 + sum(map(len, row.texts))
            if characters >= GROUP_CHARACTERS:
                yield group
                group, characters = [], 0
    if group:
        yield group


def encode(tokenizer: Encoder, rows: list[Row], column: int, ending: list[int]) -> list[list[int]]:
    """An empty text stays an empty row, so that rows keep their numbers and a job skips it."""
    texts = [row.texts[column] for row in rows]
    encodings = tokenizer.encode(texts, special=len(rows[0].texts) > 1)
    return [
        ids + (ending if row.ends_document else []) if text else []
        for row, text, ids in zip(rows, texts, encodings, strict=True)
    ]


def convert(arguments: argparse.Namespace) -> None:
    pa, pq = require("pyarrow"), require("pyarrow.parquet")
    check_keys_apply(arguments)
    source, output = arguments.tokenizer, arguments.output
    if source.is_dir():
        source /= "tokenizer.json"
    tokenizer = Encoder(source)
    if output.exists() and any(output.samefile(path) for path in [source, *arguments.files]):
        raise Failure(f"{output} is an input; give -o another path")
    ending = []
    if arguments.append is not None:
        require_characters(arguments.append, "--append")
        if (token := tokenizer.id_of(arguments.append)) is None:
            raise Failure(f"{source} has no token '{arguments.append}'")
        ending.append(token)
    keys = {"input_ids": "text" if arguments.text_key is None else arguments.text_key}
    if arguments.label_key is not None:
        keys["labels"] = arguments.label_key
    schema = pa.schema({name: pa.list_(pa.int32()) for name in keys})
    rows = tokens = 0
    with tempfile.TemporaryDirectory(prefix=".tokenize-", dir=output.parent) as folder:
        staged = Path(folder) / output.name
        with pq.ParquetWriter(
            staged, schema, data_page_size=PAGE_BYTES, write_page_checksum=True
        ) as writer:
            for group in groups_of_rows(arguments.files, list(keys.values())):
                columns = [encode(tokenizer, group, i, ending) for i in range(len(keys))]
                writer.write_table(pa.table(columns, schema=schema))
                rows += len(group)
                tokens += sum(len(ids) for column in columns for ids in column)
        if tokens == 0:
            raise Failure("the files hold no text")
        staged.replace(output)
    print(f"{output}: {rows} rows, {tokens} tokens")


if __name__ == "__main__":
    try:
        convert(parse_arguments())
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
