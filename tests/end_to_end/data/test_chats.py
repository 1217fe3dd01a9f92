"""Which tokens of a chat count, with a tokenizer whose tokens straddle the turns' ends."""

import csv
import json
import string

import pytest
from support.commands import run

from .files import IGNORED, examples, json_lines, parquet

# Byte-level BPE spells a space as Ġ and a line end as Ċ.
MERGES = [["Ġ", "y"], ["Ċ", "Ċ"]]
PIECES = ["<pad>", "<end>", "<eos>", *string.ascii_letters, *":ĠĊ", *map("".join, MERGES)]
CHAT = [
    {"role": role, "content": content}
    for role, content in zip(["user", "assistant"] * 2, "qyrz", strict=True)
]


def tokenizer(folder, template):
    folder.mkdir()
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    description = {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": PIECES[number], "special": True, **flags}
            for number in range(3)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: number for number, piece in enumerate(PIECES)},
            "merges": MERGES,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    config = {"eos_token": "<eos>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return "--tokenizer", folder


def spelled(example) -> str:
    """With each token that counts in brackets."""
    pairs = zip(example["input_ids"], example["labels"], strict=True)
    marked = (PIECES[id] if label == IGNORED else f"[{PIECES[label]}]" for id, label in pairs if id)
    return "".join(marked).replace("Ġ", " ").replace("Ċ", "\n")


def template(turn, prompt, end=""):
    return (
        f"{{% for m in messages %}}{turn}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ '{prompt}' }}}}{{% else %}}{end}{{% endif %}}"
    )


PLAIN = template("{{ m.role[0] + m.content }}<end>\n", "a")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (PLAIN, "uq<end>\na[y][<end>]\nur<end>\na[z][<end>]\n"),
        # The prompt's last space joins the answer.
        (
            template("{{ m.role[0] }} {{ m.content }}<end>", "a "),
            "u q<end>a[ y][<end>]u r<end>a [z][<end>]",
        ),
        # Alone, the prompt's line ends would be one token.
        (
            template("{{ '\\n\\n' if m.role != 'user' }}{{ m.content }}<end>", "\\n\\n"),
            "q<end>\n\n[y][<end>]r<end>\n\n[z][<end>]",
        ),
        # As Qwen 3 does, it writes the last answer otherwise. As Phi 3 does, it ends the chat.
        (
            template(
                "{{ m.role[0] }}{{ 'T' if loop.last and m.role != 'user' }}{{ m.content }}<end>",
                "a",
                "{{ eos_token }}",
            ),
            "uq<end>a[y][<end>]ur<end>a[T][z][<end>]<eos>",
        ),
        # As DeepSeek R1 does, it prompts with more than a turn starts with.
        (
            template(
                "{{ m.role[0] }}{% generation %}{{ m.content }}{% endgeneration %}<end>", "aT"
            ),
            "uq<end>a[y][<end>]ur<end>a[z][<end>]",
        ),
    ],
)
def test_the_tokens_that_end_within_an_answer_count(gpt, tmp_path, source, expected):
    path = json_lines(tmp_path / "d.jsonl", [{"messages": CHAT}])
    [example] = examples(gpt, 1, "--data", path, *tokenizer(tmp_path / "tokenizer", source))
    assert spelled(example) == expected


def test_a_completion_is_encoded_with_its_prompt(gpt, tmp_path):
    texts = json_lines(tmp_path / "d.jsonl", [{"prompt": "q: ", "completion": "yz"}])
    turns = parquet(tmp_path / "d.parquet", {"prompt": [CHAT[:3]], "completion": [CHAT[3:]]})
    rows = examples(gpt, 2, "--data", texts, turns, *tokenizer(tmp_path / "tokenizer", PLAIN))
    assert list(map(spelled, rows)) == [
        "q:[ y][z][<eos>]",
        "uq<end>\nay<end>\nur<end>\na[z][<end>]\n",
    ]


def test_turns_in_a_csv_and_turns_without_weight(gpt, tmp_path):
    with (tmp_path / "d.csv").open("w") as file:
        turns = map(json.dumps, (CHAT[:3], CHAT[3:]))
        csv.writer(file).writerows([["prompt", "completion"], turns])
    weighted = [CHAT[0], CHAT[1] | {"weight": 0}, *CHAT[2:]]
    paths = tmp_path / "d.csv", json_lines(tmp_path / "d.jsonl", [{"messages": weighted}])
    rows = examples(gpt, 2, "--data", *paths, *tokenizer(tmp_path / "tokenizer", PLAIN))
    assert list(map(spelled, rows)) == ["uq<end>\nay<end>\nur<end>\na[z][<end>]\n"] * 2


def test_the_check_shows_what_counts(gpt, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"messages": [CHAT[:1], CHAT]})
    check = run(gpt, "--check-data", "--data", path, *tokenizer(tmp_path / "tokenizer", PLAIN))
    assert "2 rows, 1 skipped, 1 examples" in check.stdout
    assert r'"uq<end>\na[[y<end>]]\nur<end>\na[[z<end>]]\n"' in check.stdout
    assert "shifted" not in check.stdout


@pytest.mark.parametrize(
    ("source", "messages", "words"),
    [
        (None, CHAT, "has no chat template"),
        ("{{ messages.__class__.__mro__ }}", CHAT, "unsafe"),
        ("{{ raise_exception('too long') if messages[2] }}", CHAT, "fails: too long"),
        (PLAIN, [{"from": "human", "value": "q"}], "needs the strings 'role' and 'content'"),
        (PLAIN, [{"role": "gpt", "content": "q"}], "d.jsonl:1: 'messages' has the roles gpt"),
        (PLAIN, [*CHAT, {"role": "Assistant", "content": "q"}], "has the roles Assistant"),
    ],
)
def test_faults_are_named(gpt, tmp_path, source, messages, words):
    path = json_lines(tmp_path / "d.jsonl", [{"messages": messages}])
    flags = tokenizer(tmp_path / "tokenizer", source)
    assert words in run(gpt, "--check-data", "--data", path, *flags, status=1).stderr
