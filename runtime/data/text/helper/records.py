"""Reads the rows of JSON Lines, CSV, Parquet and Arrow files, and plain texts, gzipped or not."""

import csv
import gzip
import importlib
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

DELIMITERS = ",;\t|"
PART_CHARACTERS = 1 << 16
# Most tokenizers end a token at these places: after a lone line end, or else before a space.
CUTS = [re.compile(r".*\S\n(?=\S)", re.DOTALL), re.compile(r".*\S(?= \S)", re.DOTALL)]


class Failure(Exception):
    """Its text names the cause and the remedy."""


class Record(NamedTuple):
    place: str  # As in "a.csv:7".
    values: list[Any]


def require(module: str) -> Any:
    """Each library is needed only by the files that use it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Failure(
            f"{sys.executable} cannot import {package} ({error}); run `{sys.executable} -m pip "
            f"install {package}`, or set MESHC_PYTHON to a Python that has it"
        ) from None


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        head = file.peek(32)
        if head.startswith(b"version https://git-lfs"):
            raise Failure(f"{path} is a Git LFS pointer; fetch the file itself with `git lfs pull`")
        try:
            is_gzipped = head.startswith(b"\x1f\x8b")
            yield cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if is_gzipped else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Failure(f"{path} is truncated or damaged ({error}); fetch it again") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Failure(f"{path} is not UTF-8 ({error.reason}); convert it, as with iconv") from None


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        yield from enumerate(file, start=1)


def parts_of(path: Path) -> Iterator[tuple[str, bool]]:
    """A text in parts of bounded size, and whether each is the last."""
    with open_text(path) as file:
        text = file.read(PART_CHARACTERS)
        while more := file.read(PART_CHARACTERS):
            matches = (cut.match(text) for cut in CUTS)
            end = next((match.end() for match in matches if match), len(text))
            yield text[:end], False
            text = text[end:] + more
        yield text, True


def require_characters(text: str, subject: str) -> None:
    """JSON's escapes and the command line can spell half of a pair, which no tokenizer takes."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Failure(
            f"{subject} holds the lone surrogate {text[error.start]!a} at character "
            f"{error.start}; remove or replace it"
        ) from None


def as_text(value: object, subject: str) -> str:
    """A null is an empty text."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise Failure(f"{subject} holds {value!r:.80}, not a string")
    require_characters(value, subject)
    return value


def places_of(key: str, names: Sequence[str]) -> list[int]:
    """Letter case and spaces count only where they tell columns apart."""
    return [place for place, name in enumerate(names) if name == key] or [
        place for place, name in enumerate(names) if name.strip().casefold() == key.casefold()
    ]


class Table:
    """`likely` are names that it may have. `remedy` tells the user how to choose other columns."""

    def __init__(self, path: Path, likely: Sequence[str], remedy: str) -> None:
        self.path, self.likely, self.remedy = path, likely, remedy

    def names(self) -> list[str]:
        """Empty if the file is."""
        raise NotImplementedError

    def records(self, keys: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
        """The values of `keys`, and then those of `optional`, which are None if absent."""
        raise NotImplementedError

    def find(self, key: str, names: Sequence[str], subject: str) -> int:
        places = places_of(key, names)
        if len(places) != 1:
            raise Failure(
                f"{subject} needs one column '{key}', but has {len(places)}; "
                f"it has: {', '.join(names)}; {self.remedy}"
            )
        return places[0]

    def find_all(
        self, keys: Sequence[str], optional: Sequence[str], names: Sequence[str], subject: str
    ) -> list[int | None]:
        return [
            self.find(key, names, subject) if key in keys or places_of(key, names) else None
            for key in [*keys, *optional]
        ]


def pick(values: Sequence[Any], places: list[int | None]) -> list[Any]:
    return [None if place is None else values[place] for place in places]


class JsonLines(Table):
    def objects(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in lines_of(self.path):
            if not line.strip():
                continue
            place = f"{self.path}:{number}"
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise Failure(f"{place}: not one JSON object a line: {error.msg}") from None
            except (RecursionError, ValueError) as error:
                raise Failure(f"{place}: this JSON cannot be read: {error}") from None
            if not isinstance(record, dict):
                raise Failure(f"{place}: not one JSON object a line")
            yield place, record

    def names(self) -> list[str]:
        return next((list(record) for _, record in self.objects()), [])

    def records(self, keys: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
        for place, record in self.objects():
            names, values = list(record), list(record.values())
            for key in keys:
                if not places_of(key, names):
                    raise Failure(
                        f"{place}: no key '{key}'; it has: {', '.join(names)}; {self.remedy}"
                    )
            yield Record(place, pick(values, self.find_all(keys, optional, names, place)))


def holds_rows(field: str, columns: int) -> bool:
    """Most files with tabs know no quoting, so a text's own quote can join rows into one field."""
    lines = field.split("\n")
    tabs = [line.count("\t") for line in lines]
    return len(lines) > 1 and sum(tabs) == (len(lines) - 1) * (columns - 1) > 0


class Csv(Table):
    def __init__(self, path: Path, likely: Sequence[str], remedy: str) -> None:
        super().__init__(path, likely, f"start the file with its header, and {remedy}")

    def delimiter_of(self, header: str) -> str:
        """The one that cuts the header into most columns, preferably with likely names."""

        def merit(delimiter: str) -> tuple[bool, int]:
            names = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
            return any(places_of(key, names) for key in self.likely), len(names)

        return max(("\t" if suffix_of(self.path) == ".tsv" else "") + DELIMITERS, key=merit)

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, and the line on which it starts."""
        csv.field_size_limit(sys.maxsize)
        blank = DELIMITERS + ' "\n'
        lines = itertools.dropwhile(lambda line: not line[1].strip(blank), lines_of(self.path))
        first, header = next(lines, (1, ""))
        if header.lower().startswith("sep="):  # Excel's hint.
            first, header = next(lines, (1, ""))
        texts = itertools.chain([header], (text for _, text in lines))
        delimiter = self.delimiter_of(header)
        # Spaces in the fields count, unless the header too has one after each delimiter.
        is_spaced = header.count(f"{delimiter} ") == header.count(delimiter) > 0
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
        number = first
        try:
            for fields in reader:
                if delimiter == "\t" and any(holds_rows(field, len(fields)) for field in fields):
                    raise Failure(
                        f"{self.path}:{number}: a quote opens a field here that takes in the next "
                        'rows; put the whole field in quotes, and write each " within it twice'
                    )
                if any(field.strip() for field in fields):
                    yield number, fields
                number = first + reader.line_num
        except csv.Error as error:
            raise Failure(
                f"{self.path}:{number}: this row's quotes do not pair up ({error}); put the whole "
                'field in quotes, and write each " within it twice'
            ) from None

    def names(self) -> list[str]:
        return next((fields for _, fields in self.lines()), [])

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those below the header."""
        header: list[str] = []
        for number, fields in self.lines():
            # Files that were joined repeat their header.
            if not header or (fields == header and len(header) > 1):
                header = fields
            elif len(fields) == len(header):
                yield number, fields
            else:
                raise Failure(
                    f"{self.path}:{number}: this row has {len(fields)} fields, but the header has "
                    f"{len(header)}; put quotes around a text that holds a delimiter or a line end"
                )

    def records(self, keys: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
        for number, header in itertools.islice(self.lines(), 1):
            places = self.find_all(keys, optional, header, f"{self.path}:{number}: the header")
            for line, fields in self.rows():
                yield Record(f"{self.path}:{line}", pick(fields, places))


class Columnar(Table):
    """Parquet, and Arrow's files and streams."""

    BATCH_ROWS = 256

    @contextmanager
    def batches(self, names: list[str] | None) -> Iterator[tuple[list[str], Iterable[Any]]]:
        """All names, and batches that have at least those given."""
        arrow = require("pyarrow")
        try:
            with open_bytes(self.path) as file:
                head = file.read(6)
                file.seek(0)
                if head.startswith(b"PAR1"):
                    # Else it would load a row group whole.
                    options = {"buffer_size": 1 << 20, "pre_buffer": False}
                    reader = require("pyarrow.parquet").ParquetFile(file, **options)
                    batches = reader.iter_batches(self.BATCH_ROWS, columns=names, use_threads=False)
                    yield reader.schema_arrow.names, batches
                elif head == b"ARROW1":
                    reader = arrow.ipc.open_file(file)
                    numbers = range(reader.num_record_batches)
                    yield reader.schema.names, map(reader.get_batch, numbers)
                else:
                    reader = arrow.ipc.open_stream(file)
                    yield reader.schema.names, reader
        except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise Failure(f"{self.path} cannot be read as Parquet or Arrow: {error}") from None

    def names(self) -> list[str]:
        with self.batches(None) as (names, _):
            return names

    def records(self, keys: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
        names = self.names()
        wanted = pick(names, self.find_all(keys, optional, names, str(self.path)))
        chosen = [name for name in names if name in wanted]
        numbers = itertools.count()
        with self.batches(chosen) as (_, batches):
            for batch in batches:
                for first in range(0, batch.num_rows, self.BATCH_ROWS):
                    for row in batch.slice(first, self.BATCH_ROWS).select(chosen).to_pylist():
                        place = f"{self.path}, row {next(numbers)}"
                        yield Record(place, [row.get(name) for name in wanted])


TABLES: dict[str, type[Table]] = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], JsonLines),
    **dict.fromkeys([".csv", ".tsv"], Csv),
    **dict.fromkeys([".parquet", ".arrow", ".feather"], Columnar),
}
