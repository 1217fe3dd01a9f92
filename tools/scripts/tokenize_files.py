"""Turns text, JSON Lines or CSV into a Parquet file of token ids, with a Hugging Face tokenizer.

A .jsonl, .ndjson or .json file has a document on each line. A .csv or .tsv file has one in each row
below its header. Any other file is one document.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

# The libraries are imported where they are used, so that --help needs none.
if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

DELIMITERS = ",;\t|"
ROW_CHARACTERS = 1 << 16
GROUP_CHARACTERS = 1 << 22
# A shuffled job decodes a page to reach a row.
PAGE_BYTES = 1 << 16


class Failure(Exception):
    pass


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


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                if number == 1 and line.startswith("version https://git-lfs"):
                    raise Failure(
                        f"{path} is a Git LFS pointer; fetch the file itself with `git lfs pull`"
                    )
                yield number, line
    except UnicodeDecodeError as error:
        raise Failure(f"{path} is not UTF-8 ({error.reason}); convert it, as with iconv") from None


def text_rows(path: Path) -> Iterator[Row]:
    """Long texts are cut between lines, so that no row is huge."""
    text = ""
    for _, line in lines_of(path):
        if len(text) >= ROW_CHARACTERS:
            yield Row([text], ends_document=False)
            text = ""
        text += line
    yield Row([text])


def require_characters(text: str, subject: str) -> None:
    """JSON's escapes and the command line can spell half of a pair, which no tokenizer takes."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Failure(
            f"{subject} holds the lone surrogate {text[error.start]!a} at character "
            f"{error.start}; remove or replace it"
        ) from None


def json_rows(path: Path, keys: list[str]) -> Iterator[Row]:
    for number, line in lines_of(path):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise Failure(f"{path}:{number}: not one JSON object a line: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise Failure(f"{path}:{number}: this JSON cannot be read: {error}") from None
        if not isinstance(record, dict):
            raise Failure(f"{path}:{number}: not one JSON object a line")
        for key in keys:
            if key not in record:
                raise Failure(
                    f"{path}:{number}: no key '{key}'; it has: {', '.join(record)}; "
                    "choose with --text-key and --label-key"
                )
            if not isinstance(record[key], str | None):
                raise Failure(f"{path}:{number}: '{key}' holds {record[key]!r}, not a string")
            require_characters(record[key] or "", f"{path}:{number}: '{key}'")
        yield Row([record[key] or "" for key in keys])


def places_of(key: str, header: list[str]) -> list[int]:
    """Letter case and spaces count only where they tell columns apart."""
    return [place for place, name in enumerate(header) if name == key] or [
        place for place, name in enumerate(header) if name.strip().casefold() == key.casefold()
    ]


def delimiter_of(path: Path, header: str, key: str) -> str:
    """The one that cuts the header into most columns, preferably with `key` among them."""

    def merit(delimiter: str) -> tuple[bool, int]:
        names = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
        return bool(places_of(key, names)), len(names)

    return max(("\t" if path.suffix.lower() == ".tsv" else "") + DELIMITERS, key=merit)


def csv_records(path: Path, key: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, and the line on which it starts."""
    csv.field_size_limit(sys.maxsize)
    blank = DELIMITERS + ' "\n'
    lines = itertools.dropwhile(lambda line: not line[1].strip(blank), lines_of(path))
    first, header = next(lines, (1, ""))
    if header.lower().startswith("sep="):  # Excel's hint.
        first, header = next(lines, (1, ""))
    texts = itertools.chain([header], (text for _, text in lines))
    delimiter = delimiter_of(path, header, key)
    is_spaced = f"{delimiter} " in header
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    number = first
    try:
        for record in reader:
            if any(field.strip() for field in record):
                yield number, record
            number = first + reader.line_num
    except csv.Error as error:
        raise Failure(
            f"{path}:{number}: this row's quotes do not pair up ({error}); put the whole field "
            'in quotes, and write each " within it twice'
        ) from None


def csv_rows(path: Path, keys: list[str]) -> Iterator[Row]:
    records = csv_records(path, keys[0])
    number, header = next(records, (1, []))
    if not header:
        return
    columns = []
    for key in keys:
        places = places_of(key, header)
        if len(places) != 1:
            raise Failure(
                f"{path}:{number}: the header needs one column '{key}', but has {len(places)}; "
                f"it has: {', '.join(header)}; start the file with its header, and choose with "
                "--text-key and --label-key"
            )
        columns += places
    for number, record in records:
        if len(record) != len(header):
            raise Failure(
                f"{path}:{number}: this row has {len(record)} fields, but the header has "
                f"{len(header)}; put quotes around a text that holds a delimiter or a line end"
            )
        yield Row([record[column] for column in columns])


KEYED_READERS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_rows),
    **dict.fromkeys([".csv", ".tsv"], csv_rows),
}


def check_keys_apply(arguments: argparse.Namespace) -> None:
    plain = [path for path in arguments.files if path.suffix.lower() not in KEYED_READERS]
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
        reader = KEYED_READERS.get(path.suffix.lower())
        for row in reader(path, keys) if reader else text_rows(path):
            group.append(row)
            characters += 1 + sum(map(len, row.texts))
            if characters >= GROUP_CHARACTERS:
                yield group
                group, characters = [], 0
    if group:
        yield group


def load_tokenizer(path: Path) -> CompiledTokenizer:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(path)
        tokenizer.padding = None
        tokenizer.truncation = None
        return tokenizer.compile()
    except (OSError, ValueError) as error:
        raise Failure(f"cannot load the tokenizer {path}: {error}") from None


def encode(
    tokenizer: CompiledTokenizer, rows: list[Row], column: int, ending: list[int]
) -> list[list[int]]:
    """An empty text stays an empty row, so that rows keep their numbers and a job skips it."""
    texts = [row.texts[column] for row in rows]
    encodings = tokenizer.encode_batch(texts, add_special_tokens=len(rows[0].texts) > 1)
    return [
        encoding.ids + (ending if row.ends_document else []) if text else []
        for row, text, encoding in zip(rows, texts, encodings, strict=True)
    ]


def convert(arguments: argparse.Namespace) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    check_keys_apply(arguments)
    source, output = arguments.tokenizer, arguments.output
    if source.is_dir():
        source /= "tokenizer.json"
    tokenizer = load_tokenizer(source)
    if output.exists() and any(output.samefile(path) for path in [source, *arguments.files]):
        raise Failure(f"{output} is an input; give -o another path")
    ending = []
    if arguments.append is not None:
        require_characters(arguments.append, "--append")
        if (token := tokenizer.token_to_id(arguments.append)) is None:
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
