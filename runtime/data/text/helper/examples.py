"""Which columns of a table hold its text, and the ids that a model gets for them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chats import ChatTemplate, as_messages, is_chat, parse_list
from encoder import Encoder
from records import Failure, Record, Table, as_text, parts_of, places_of

NO_LABEL = -100
BATCH_CHARACTERS = 1 << 18
TEXT_COLUMNS = [
    "text",
    "text_pair",
    "label",
    "prompt",
    "completion",
    "messages",
    "chosen",
    "rejected",
]

# The sets of columns that each kind of model takes.
DOCUMENT, PAIR, CHAT = ("text",), ("prompt", "completion"), ("messages",)
SHAPES: dict[str, list[tuple[str, ...]]] = {
    "decoder": [DOCUMENT, PAIR, CHAT],
    "encoder_decoder": [DOCUMENT, PAIR],
    "masked": [DOCUMENT],
    "classifier": [("text", "label")],
    "encoder": [DOCUMENT],
    "preference": [("prompt", "chosen", "rejected")],
}

Row = list[list[int]]  # A cell for each column.
Fields = dict[str, Any]  # A record's values by their use, and its "place".


@dataclass
class Settings:
    """All that the ids depend on, beside the text and the tokenizer."""

    model: str  # A key of SHAPES, or for generating "prompts" or "chats".
    columns: dict[str, str]  # By use, from --column.
    predicts: bool  # The rows need no labels, and stay apart.
    limits: list[int]  # With --truncate, the lengths of the input and of the target.


@dataclass
class Span:
    """A text, of which the characters in `counted` are learned."""

    text: str
    counted: list[tuple[int, int]]
    is_chat: bool


def choose_columns(table: Table, settings: Settings) -> dict[str, str]:
    """The name of each column that every row needs, by its use."""
    names = table.names()
    usual = {use: use for use in TEXT_COLUMNS if places_of(use, names)}
    if "label" not in usual and places_of("labels", names):
        usual["label"] = "labels"
    found = usual | settings.columns
    shapes = SHAPES[settings.model]
    if settings.predicts and settings.model == "classifier":
        shapes = [DOCUMENT]
    if settings.predicts and PAIR in shapes and "completion" not in found:
        has_other = "text" in found or "messages" in found
        if "prompt" in settings.columns or not has_other:
            shapes = [("prompt",)]
    named = [shape for shape in shapes if settings.columns.keys() & shape]
    whole = [shape for shape in named or shapes if found.keys() >= set(shape)]
    if len(whole) != 1:
        choices = ", or ".join(" and ".join(map(repr, shape)) for shape in whole or named or shapes)
        problem = f"is ambiguous: it could give {choices}" if whole else f"needs columns {choices}"
        raise Failure(f"{table.path} {problem}; it has: {', '.join(names)}; {table.remedy}")
    uses = [*whole[0], *(["text_pair"] if "text_pair" in settings.columns else [])]
    return {use: found[use] for use in uses}


def batches_of(records: Iterator[Record], uses: list[str]) -> Iterator[list[Fields]]:
    batch: list[Fields] = []
    characters = 0
    for place, values in records:
        batch.append(dict(zip(uses, values, strict=True), place=place))
        characters += len(place) + sum(len(str(value)) for value in values)
        if characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def texts_in(batch: list[Fields], use: str) -> list[str]:
    return [as_text(fields.get(use), f"{fields['place']}: '{use}'") for fields in batch]


def label_name(fields: Fields) -> str:
    """A number is named by its digits. Columns with gaps are saved as floats."""
    label = fields["label"]
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    if not isinstance(label, str | None):
        raise Failure(
            f"{fields['place']}: the label {label!r:.80} is neither a name nor a whole number"
        )
    name = as_text(label, f"{fields['place']}: 'label'").strip()
    return name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name


class Examples:
    """An empty text gives empty cells, so that rows keep their numbers and a job skips it."""

    remedy = "name the columns with --column, as in --column text=NAME"

    def __init__(self, tokenizer: Path, settings: Settings) -> None:
        self.settings = settings
        self.tokenizer = tokenizer
        self.labels: dict[str, int] = {}  # Of the last table, numbered as they came.

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.tokenizer)

    @cached_property
    def limited(self) -> list[Encoder]:
        """For the input and the target."""
        limits = self.settings.limits
        return [Encoder(self.tokenizer, limit) for limit in limits] or [self.encoder] * 2

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.encoder)

    def of_text(self, path: Path) -> tuple[list[str], Iterator[Row]]:
        """The names of the columns, and the rows."""
        if self.settings.model in ("classifier", "encoder", "preference"):
            raise Failure(f"{path} is one document, but the model takes rows, as of a .csv file")

        def rows() -> Iterator[Row]:
            before, after = self.encoder.surroundings()
            for text, is_last in parts_of(path):
                [ids] = self.encoder.encode([text], special=False)
                ids = self.ended(before + ids + after) if is_last else before + ids
                yield [ids if text else []]
                before = []

        self.labels = {}
        return ["input_ids"], rows()

    def of_table(self, table: Table) -> tuple[list[str], Iterator[Row]]:
        """Likewise."""
        self.labels = {}
        if not table.names():
            raise Failure(f"{table.path} is empty; leave it out")
        columns = choose_columns(table, self.settings)
        names, make = self.maker_for(columns)
        optional = [use for use in ("text_pair", "tools") if use not in columns]
        records = table.records(list(columns.values()), optional)
        batches = batches_of(records, [*columns, *optional])
        return names, itertools.chain.from_iterable(map(make, batches))

    def maker_for(
        self, columns: dict[str, str]
    ) -> tuple[list[str], Callable[[list[Fields]], Iterator[Row]]]:
        model = self.settings.model
        if model in ("classifier", "encoder"):
            label = ["label"] if "label" in columns else []
            return ["input_ids", "attention_mask", "token_type_ids", *label], self.labelled_texts
        if model == "preference":
            return [
                "input_ids",
                "labels",
                "rejected_input_ids",
                "rejected_labels",
            ], self.preferences
        if model == "encoder_decoder" and "prompt" in columns:
            return ["input_ids", "labels"][: 1 + ("completion" in columns)], self.translations
        if "text" not in columns:
            return ["input_ids", "labels"], self.completions
        # Labels keep rows from being joined.
        stay_apart = model == "decoder" and self.settings.predicts
        names = ["input_ids", "labels"][: 1 + stay_apart]
        return names, lambda batch: ([ids] * len(names) for ids in self.documents(batch))

    def ended(self, ids: list[int]) -> list[int]:
        if self.settings.model == "masked" or ids[-1:] == [self.encoder.end_id]:
            return ids
        return [*ids, self.encoder.end_id]

    def documents(self, batch: list[Fields]) -> Iterator[list[int]]:
        texts = texts_in(batch, "text")
        for text, ids in zip(texts, self.encoder.encode(texts, special=True), strict=True):
            yield self.ended(ids) if text else []

    def labelled_texts(self, batch: list[Fields]) -> Iterator[Row]:
        pairs = zip(texts_in(batch, "text"), texts_in(batch, "text_pair"), strict=True)
        texts = [(text, second) if second else text for text, second in pairs]
        encodings = self.limited[0].encodings(texts, special=True)
        for fields, text, encoding in zip(batch, texts, encodings, strict=True):
            row: Row = [encoding.ids, encoding.attention_mask, encoding.type_ids]
            if "label" in fields:
                name = label_name(fields) if text else ""
                row.append([self.labels.setdefault(name, len(self.labels))] if name else [])
            yield row if text else [[] for _ in row]

    def translations(self, batch: list[Fields]) -> Iterator[Row]:
        columns = []
        for use, encoder in zip(PAIR, self.limited, strict=True):
            if use in batch[0]:
                texts = texts_in(batch, use)
                encoded = zip(texts, encoder.encode(texts, special=True), strict=True)
                columns.append([ids if text else [] for text, ids in encoded])
        return map(list, zip(*columns, strict=True))

    def span_of(self, fields: Fields) -> Span:
        place = fields["place"]
        if "messages" not in fields and not any(is_chat(fields.get(use)) for use in PAIR):
            [prompt], [completion] = (texts_in([fields], use) for use in PAIR)
            text = prompt + completion
            return Span(text, [(len(prompt), len(text))] if completion else [], is_chat=False)
        prompt_turns, *others = (
            as_messages(fields.get(use), f"{place}: '{use}'") for use in [*PAIR, *CHAT]
        )
        messages = [*prompt_turns, *itertools.chain(*others)]
        if not messages:
            return Span("", [], is_chat=True)
        tools, template = parse_list(fields.get("tools"), f"{place}: 'tools'"), self.template
        try:
            prompts = self.settings.predicts and messages[-1]["role"] != "assistant"
            text = template.render(messages, tools, prompts)
            answers = list(template.answers(messages, tools, text, len(prompt_turns)))
        except Failure as error:
            raise Failure(f"{place}: {error}") from None
        return Span(text, answers, is_chat=True)

    def completions(self, batch: list[Fields]) -> Iterator[Row]:
        """A text is encoded whole, as the model will meet it. A token counts by where it ends."""
        # A template writes its own special tokens.
        for has_template, group in itertools.groupby(map(self.span_of, batch), lambda s: s.is_chat):
            spans = list(group)
            wholes = self.encoder.encode([span.text for span in spans], special=not has_template)
            for span, ids in zip(spans, wholes, strict=True):
                yield self.with_labels(span, ids)

    def preferences(self, batch: list[Fields]) -> Iterator[Row]:
        answers = (
            self.completions([fields | {"completion": fields[use]} for fields in batch])
            for use in ("chosen", "rejected")
        )
        for fields, chosen, rejected in zip(batch, *answers, strict=True):
            if bool(chosen[1]) != bool(rejected[1]):
                raise Failure(f"{fields['place']} has only one of its two answers; remove the row")
            yield chosen + rejected

    def with_labels(self, span: Span, ids: list[int]) -> Row:
        if not span.counted:
            return [ids if span.text else [], []]
        if not span.is_chat:
            ids = self.ended(ids)

        def tokens_until(end: int) -> int:
            if end == len(span.text):
                return len(ids)
            [start] = self.encoder.encode([span.text[:end]], special=not span.is_chat)
            return self.encoder.count_within(ids, start)

        labels = [NO_LABEL] * len(ids)
        for begin, end in span.counted:
            counted = slice(tokens_until(begin), tokens_until(end))
            labels[counted] = ids[counted]
        return [ids, labels]
