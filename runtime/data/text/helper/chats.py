"""Renders a chat template as transformers does, and finds the assistant's turns in its text."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NoReturn

from encoder import Encoder
from records import Failure, require, require_characters

Message = dict[str, Any]

# A character for private use, which stands for a turn's content to show where that goes.
MARK = "\ue000"
OTHER_ROLES = {"system", "developer", "user", "tool"}


def parse_list(value: object, subject: str) -> list[Any]:
    """A CSV field holds its list as JSON."""
    try:
        parsed = json.loads(value) if isinstance(value, str) and value else value or []
    except ValueError:
        parsed = None
    if not isinstance(parsed, list):
        raise Failure(f"{subject} holds {value!r:.80}, not a list in JSON")
    return parsed


def is_chat(value: object) -> bool:
    """Whether it is a list of messages, or such a list as a CSV field holds it."""
    if not isinstance(value, str):
        return isinstance(value, list)
    try:
        parsed = json.loads(value) if value.lstrip().startswith("[") else []
    except ValueError:
        return False
    return bool(parsed) and all(isinstance(turn, dict) and "role" in turn for turn in parsed)


def as_messages(value: object, subject: str) -> list[Message]:
    messages = []
    for given in parse_list(value, subject):
        # Parquet gives each message the fields of all others, as nulls.
        fields = given.items() if isinstance(given, dict) else ()
        message = {key: field for key, field in fields if field is not None}
        if "tool_calls" in message:
            message.setdefault("content", "")
        if not all(isinstance(message.get(key), str) for key in ("role", "content")):
            raise Failure(
                f"{subject} holds {given!r:.80}, but a message needs the strings 'role' and "
                "'content'"
            )
        messages.append(message)
    roles = {message["role"] for message in messages}
    is_misspelt = any(role.strip().lower() == "assistant" for role in roles - {"assistant"})
    if is_misspelt or ("assistant" not in roles and roles - OTHER_ROLES):
        raise Failure(
            f"{subject} has the roles {', '.join(sorted(roles))}; call the one to learn from "
            "'assistant'"
        )
    return messages


def sandbox() -> Any:
    """With all that transformers offers to a template."""
    extension = require("jinja2.ext").Extension

    def parse_generation(_: object, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(["name:endgeneration"], drop_needle=True)

    def raise_exception(message: str) -> NoReturn:
        raise ValueError(message)

    def tojson(value: object, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    # The tag marks the assistant's text, which is found without it.
    generation = type("Tag", (extension,), {"tags": {"generation"}, "parse": parse_generation})
    environment = require("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = datetime.now().strftime
    return environment


def template_sources(encoder: Encoder) -> dict[str, str]:
    """By name."""
    file = encoder.path.with_name("chat_template.jinja")
    if file.exists():
        return {"default": file.read_text(encoding="utf-8-sig")}
    given = encoder.read_beside("tokenizer_config.json").get("chat_template") or []
    if isinstance(given, str):
        return {"default": given}
    return {entry["name"]: entry["template"] for entry in given}


class ChatTemplate:
    def __init__(self, encoder: Encoder) -> None:
        self.folder = encoder.path.parent
        self.variables = encoder.special_tokens
        sources = template_sources(encoder)
        if "default" not in sources:
            raise Failure(
                f"{self.folder} has no chat template, which messages need; give --tokenizer the "
                "folder of an instruction-tuned model, or add a chat_template.jinja"
            )
        environment = sandbox()
        try:
            self.templates = {name: environment.from_string(text) for name, text in sources.items()}
        except require("jinja2").TemplateError as error:
            raise Failure(f"the chat template of {self.folder} is not Jinja: {error}") from None
        self.end_of_turn = self.find_end_of_turn(encoder)

    def render(self, messages: list[Message], tools: list[Any], prompts: bool = False) -> str:
        name = "tool_use" if tools and "tool_use" in self.templates else "default"
        try:
            text: str = self.templates[name].render(
                self.variables,
                messages=messages,
                tools=tools or None,
                documents=None,
                add_generation_prompt=prompts,
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise Failure(f"the chat template of {self.folder} fails: {error}") from None
        require_characters(text, "the chat")
        return text

    def find_end_of_turn(self, encoder: Encoder) -> str:
        """The first special token after an answer, if there is one."""
        chat = [{"role": "user", "content": "a"}, {"role": "assistant", "content": MARK}]
        try:
            after = self.render(chat, []).partition(MARK)[2]
        except Failure:
            after = self.render([{"role": "system", "content": "a"}, *chat], []).partition(MARK)[2]
        tokens = [*encoder.added_tokens(), *self.variables.values()]
        found = [token for token in tokens if token.strip() and token in after]
        return min(found, key=lambda token: (after.index(token), -len(token)), default="")

    def answers(
        self, messages: list[Message], tools: list[Any], text: str, first: int
    ) -> Iterator[tuple[int, int]]:
        """Where in `text` each of the assistant's turns begins and ends, from message `first`."""
        for turn in range(first, len(messages)):
            if messages[turn]["role"] == "assistant" and messages[turn].get("weight") != 0:
                begin = self.begin_of(turn, messages, tools, text)
                yield begin, self.end_of(turn, messages, tools, text, begin)

    def begin_of(self, turn: int, messages: list[Message], tools: list[Any], text: str) -> int:
        if turn > 0 and text.startswith(prompt := self.render(messages[:turn], tools, True)):
            return len(prompt)
        # Some templates write earlier turns otherwise once a later one follows.
        marked = [*messages[:turn], messages[turn] | {"content": MARK}, *messages[turn + 1 :]]
        before, mark, _ = self.render(marked, tools).rpartition(MARK)
        if not mark or not text.startswith(before):
            self.refuse(turn)
        return len(before)

    def end_of(
        self, turn: int, messages: list[Message], tools: list[Any], text: str, begin: int
    ) -> int:
        until = text if turn + 1 == len(messages) else self.render(messages[: turn + 1], tools)
        token, is_stable = self.end_of_turn, text.startswith(until)
        if not token or (is_stable and token not in until[begin:]):
            return len(until) if is_stable else self.refuse(turn)
        end = begin
        for _ in range(1 + messages[turn]["content"].count(token)):
            if (found := text.find(token, end)) < 0:
                self.refuse(turn)
            end = found + len(token)
        return end

    def refuse(self, turn: int) -> NoReturn:
        raise Failure(
            f"message {turn} cannot be found in what the chat template of {self.folder} writes; "
            "give this chat as a prompt and a completion"
        )
