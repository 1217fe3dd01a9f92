"""The process that an executable starts for text. Its argument is a file with a request in JSON.

Unless it serves a generating executable, each line that it prints is for the user. A failure goes
to standard error.
"""

import json
import os
import struct
import sys
import time
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from encoder import Encoder
from examples import TEXT_COLUMNS, Examples, Row, Settings
from prompts import Prompts, serve
from records import TABLES, Columnar, Csv, Failure, places_of, suffix_of

# formats/tokenized.cc describes and reads this format.
SIGNATURE = b"MESHCTOK"
ROWS_BETWEEN_OFFSETS = 64

SECONDS_BETWEEN_REPORTS = 5


class Progress:
    def __init__(self) -> None:
        self.rows = self.tokens = 0
        self.reported_at = time.monotonic()

    def __str__(self) -> str:
        return f"tokenized {self.rows} rows into {self.tokens} tokens"

    def counted(self, rows: Iterable[Row], place: str) -> Iterator[Row]:
        for row in rows:
            self.rows += 1
            self.tokens += len(row[0])
            if time.monotonic() - self.reported_at >= SECONDS_BETWEEN_REPORTS:
                print(f"{self} so far, in {place}", flush=True)
                self.reported_at = time.monotonic()
            yield row


def write_tokens(
    file: IO[bytes], columns: list[str], rows: Iterable[Row], labels: dict[str, int]
) -> None:
    """`labels` is complete once the rows have been read."""
    file.write(SIGNATURE)
    offsets = array("q")
    count = 0
    for row in rows:
        if count % ROWS_BETWEEN_OFFSETS == 0:
            offsets.append(file.tell())
        for cell in row:
            file.write(array("i", [len(cell), *cell]))
        count += 1
    file.write(offsets)
    footer = json.dumps({"columns": columns, "rows": count, "labels": list(labels)}).encode()
    file.write(footer + struct.pack("<q", len(footer)))


def as_numbers(field: str) -> Any:
    """A number, or a list as Python or NumPy prints one. Any other field stays as it is."""
    words = field.strip().removeprefix("[").removesuffix("]")
    # Without brackets, a comma may be a decimal one.
    is_list = words != field.strip()
    parts = (words.replace(",", " ") if is_list else words).split()
    try:
        numbers = [int(part) if part.lstrip("-").isdigit() else float(part) for part in parts]
        json.dumps(numbers, allow_nan=False)
    except ValueError:
        return field
    return numbers if is_list or len(numbers) > 1 else next(iter(numbers), None)


def holds_numbers(table: Csv, ids: str | None) -> bool:
    """`ids` is the column that would hold them, or None if the model takes no text."""
    if ids is None:
        return True
    places = places_of(ids, table.names())
    cells = (as_numbers(fields[place]) for place in places[:1] for _, fields in table.rows())
    return not isinstance(next((cell for cell in cells if cell is not None), ""), str)


def write_numbers(file: IO[bytes], table: Csv, inputs: list[str]) -> None:
    """As JSON Lines in which each row keeps its line, for the sake of messages."""
    names = [name.strip() for name in table.names()]
    for name in inputs:
        if places_of(name, names):
            names[table.find(name, names, str(table.path))] = name
    line = 1
    for number, fields in table.rows():
        record = dict(zip(names, map(as_numbers, fields), strict=True))
        file.write(("\n" * (number - line) + json.dumps(record)).encode())
        line = number


def convert(request: dict[str, Any], staged: Path) -> None:
    given = request["settings"]
    settings = Settings(given["model"], given["columns"], given["predicts"], given["limits"])
    tokenizer = Path(request["tokenizer"])
    examples = (Prompts if settings.model in ("prompts", "chats") else Examples)(
        tokenizer, settings
    )
    likely = [*TEXT_COLUMNS, *settings.columns.values(), *given["inputs"]]
    progress = Progress()
    for number, (source, entry) in enumerate(request["files"], start=1):
        path = Path(source)
        suffix = suffix_of(path)
        # The executable tells Parquet and Arrow by their first bytes.
        table = TABLES.get(suffix, Columnar)(path, likely, examples.remedy)
        with staged.open("wb") as file:
            if isinstance(table, Csv) and holds_numbers(table, given["ids"]):
                write_numbers(file, table, given["inputs"])
                entry += ".jsonl"
            else:
                names, rows = (
                    examples.of_text(path) if suffix == ".txt" else examples.of_table(table)
                )
                if not request["tokenizer"]:
                    raise Failure(
                        f"{path} holds text; give --tokenizer DIR, or --init a folder that has a "
                        "tokenizer.json, as save_pretrained writes"
                    )
                place = f"{path} (file {number} of {len(request['files'])})"
                write_tokens(file, names, progress.counted(rows, place), examples.labels)
                entry += ".tokens"
            file.flush()
            os.fsync(file.fileno())
        staged.replace(entry)
    if progress.rows > 0:
        print(progress)


def decode(request: dict[str, Any]) -> None:
    """Prints each sequence on a line, with [[ and ]] around the runs of tokens that count."""
    encoder = Encoder(Path(request["tokenizer"]))
    for runs in request["sequences"]:
        ids: list[int] = []
        text = marked = ""
        for counts, run in runs:
            # A run alone might lose its first space.
            ids += run
            known, text = len(text), encoder.decode(ids)
            marked += f"[[{text[known:]}]]" if counts else text[known:]
        print(json.dumps(marked, ensure_ascii=False))


def main() -> None:
    os.umask(0o077)
    path = Path(sys.argv[1])
    request = json.loads(path.read_bytes())
    try:
        if "sequences" in request:
            decode(request)
        elif "serves" in request:
            serve(Path(request["tokenizer"]), request["serves"])
        else:
            convert(request, path.with_name("staged"))
    except (Failure, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
