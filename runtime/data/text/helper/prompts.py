"""The ids of prompts, and the text of what a model generates after them."""

import json
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from chats import as_messages, is_chat, parse_list
from examples import Examples, Fields, Row, Settings, batches_of
from records import Failure, Table, as_text, places_of

# With clean_up_tokenization_spaces, transformers takes the spaces out of these, in this order.
SPACED = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"]
UNFINISHED = tuple(spaced[:end] for spaced in SPACED for end in range(1, len(spaced)))


class Prompts(Examples):
    """Unlike an example, a prompt gets no end token."""

    remedy = "choose with --column prompt=NAME or --column messages=NAME"

    def of_text(self, path: Path) -> tuple[list[str], Iterator[Row]]:
        raise Failure(f"{path} is one document; give rows, as of a .jsonl file, or use --prompt")

    def of_table(self, table: Table) -> tuple[list[str], Iterator[Row]]:
        use, column = self.choose_column(table)
        batches = batches_of(table.records([column], ["tools"]), [use, "tools"])
        return ["input_ids"], ([self.ids_of(row, use)] for batch in batches for row in batch)

    def choose_column(self, table: Table) -> tuple[str, str]:
        """Its use and its name."""
        names = table.names()
        if not names:
            raise Failure(f"{table.path} is empty; leave it out")
        given = self.settings.columns
        found = (
            [(use, given[use]) for use in ("prompt", "messages", "text") if use in given]
            or [(use, use) for use in ("prompt", "messages") if places_of(use, names)]
            or [("text", "text")] * bool(places_of("text", names))
        )
        if len(found) != 1:
            raise Failure(
                f"{table.path} needs just one of the columns 'input_ids', 'prompt' and 'messages'; "
                f"it has: {', '.join(names)}; {self.remedy}"
            )
        return found[0]

    def ids_of(self, fields: Fields, use: str) -> list[int]:
        """Empty if the prompt is."""
        value, subject = fields[use], f"{fields['place']}: '{use}'"
        if use != "messages" and not is_chat(value):
            return self.ids_of_text(as_text(value, subject))
        messages = as_messages(value, subject)
        # A chat that was written for training ends in the answer that is now asked for.
        while messages and messages[-1]["role"] == "assistant":
            messages.pop()
        tools = parse_list(fields["tools"], f"{fields['place']}: 'tools'")
        try:
            return self.ids_of_chat(messages, tools) if messages else []
        except Failure as error:
            raise Failure(f"{fields['place']}: {error}") from None

    def ids_of_text(self, text: str) -> list[int]:
        if not text:
            return []
        if self.settings.model == "chats":
            return self.ids_of_chat([{"role": "user", "content": text}], [])
        return self.encoder.encode([text], special=True)[0]

    def ids_of_chat(self, messages: list[dict[str, str]], tools: list[object]) -> list[int]:
        # A template writes its own special tokens.
        return self.encoder.encode([self.template.render(messages, tools, True)], special=False)[0]

    @cached_property
    def removes_spaces(self) -> bool:
        """It would spoil the text of a BPE tokenizer, which keeps its spaces as they were."""
        read = self.encoder.read_beside
        asks = read("tokenizer_config.json").get("clean_up_tokenization_spaces")
        return bool(asks) and "merges" not in read(self.tokenizer.name)["model"]

    def text_of(self, ids: list[int]) -> tuple[str, bool]:
        """And whether further tokens will only add to it."""
        text = self.encoder.decode(ids, special=False)
        # A character that lacks some of its bytes has been replaced.
        is_open = text.endswith("\ufffd") or (self.removes_spaces and text.endswith(UNFINISHED))
        for spaced in SPACED if self.removes_spaces else []:
            text = text.replace(spaced, spaced.strip())
        return text, not is_open


def serve(tokenizer: Path, model: str) -> None:
    """Answers each line of JSON with another: a prompt with its ids, and ids with their text."""
    prompts = Prompts(tokenizer, Settings(model, {}, predicts=True, limits=[]))
    for line in sys.stdin:
        asked = json.loads(line)
        if isinstance(asked, str):
            print(json.dumps(prompts.ids_of_text(asked)), flush=True)
        else:
            print(json.dumps(prompts.text_of(asked)), flush=True)
