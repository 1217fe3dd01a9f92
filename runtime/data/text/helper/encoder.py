"""A Hugging Face tokenizer and the files beside it, with `tokenizers` 0.2x or 1.x."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from records import Failure, require

# For a folder that does not name its end token, as many older ones do not.
USUAL_END_TOKENS = ["</s>", "<|endoftext|>"]


class Encoder:
    def __init__(self, path: Path, limit: int | None = None) -> None:
        """`path` is a tokenizer.json. Encodings are cut to `limit`, and keep special tokens."""
        self.path = path
        library = require("tokenizers")
        try:
            tokenizer = library.Tokenizer.from_file(str(path))
            if hasattr(tokenizer, "compile"):
                tokenizer.padding = None
                tokenizer.truncation = library.Truncation(limit) if limit else None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
                if limit:
                    tokenizer.enable_truncation(limit)
        except Exception as error:  # 0.2x raises no narrower kind.
            raise Failure(f"cannot load the tokenizer {path}: {error}") from None
        self.tokenizer = tokenizer

    @cached_property
    def lacking(self) -> list[str]:
        """The tokens that only the tokenizer's config adds."""
        added = self.read_beside("tokenizer_config.json").get("added_tokens_decoder") or {}
        return [
            token["content"] for token in added.values() if self.id_of(token["content"]) is None
        ]

    def encodings(self, texts: Sequence[str | tuple[str, str]], special: bool) -> list[Any]:
        for token in self.lacking:
            if any(token in "".join(text) for text in texts):
                raise Failure(
                    f"the text has the token {token}, which tokenizer_config.json adds but "
                    f"{self.path} lacks; load the tokenizer in transformers, and write it again "
                    "with save_pretrained"
                )
        try:
            return list(self.tokenizer.encode_batch(texts, add_special_tokens=special))
        except Exception as error:
            raise Failure(f"the tokenizer {self.path} fails on this text: {error}") from None

    def encode(self, texts: Sequence[str], special: bool) -> list[list[int]]:
        return [encoding.ids for encoding in self.encodings(texts, special)]

    def decode(self, ids: Sequence[int], special: bool = True) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=not special))

    def id_of(self, token: str) -> int | None:
        found: int | None = self.tokenizer.token_to_id(token)
        return found

    def count_within(self, ids: list[int], start: list[int]) -> int:
        """How many of a text's `ids` end within its start, which alone is encoded as `start`.

        Version 1 of the library gives no offsets.
        """
        if ids[: len(start)] == start:
            return len(start)
        pairs = enumerate(zip(ids, start, strict=False))
        same = next((place for place, (a, b) in pairs if a != b), len(ids))
        # What follows may cut the start's last characters otherwise. A decoder may strip the
        # first token that it gets, so that is one which both have.
        first = max(same - 1, 0)
        rest = self.decode(start[first:])
        ends = range(min(len(ids), same + len(rest.encode())), same, -1)
        return next((end for end in ends if rest.startswith(self.decode(ids[first:end]))), same)

    def surroundings(self) -> tuple[list[int], list[int]]:
        """The special tokens that the tokenizer puts before and after a text."""
        [bare], [whole] = self.encode(["a"], special=False), self.encode(["a"], special=True)
        first = next(i for i in range(len(whole) + 1) if whole[i : i + len(bare)] == bare)
        return whole[:first], whole[first + len(bare) :]

    def added_tokens(self) -> list[str]:
        tokenizer = self.tokenizer
        is_new = hasattr(tokenizer, "added_tokens")
        added = tokenizer.added_tokens if is_new else tokenizer.get_added_tokens_decoder()
        return [token.content for token in added.values()]

    def read_beside(self, name: str) -> dict[str, Any]:
        path = self.path.with_name(name)
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (TypeError, ValueError) as error:
            raise Failure(f"{path} is not a JSON object: {error}") from None

    @cached_property
    def special_tokens(self) -> dict[str, str]:
        """By use, such as "eos_token"."""
        config = self.read_beside("tokenizer_config.json")
        older = self.read_beside("special_tokens_map.json")
        # This is the precedence that transformers gives them.
        given = older | config if "added_tokens_decoder" in config else config | older
        tokens = {
            use: token.get("content") if isinstance(token, dict) else token
            for use, token in given.items()
            if use.endswith("_token")
        }
        return {use: token for use, token in tokens.items() if isinstance(token, str)}

    @cached_property
    def end_id(self) -> int:
        if named := self.special_tokens.get("eos_token"):
            ids = [self.id_of(named)]
        else:
            given = self.read_beside("config.json").get("eos_token_id")
            ids = [*(given if isinstance(given, list) else [given])]
            ids += map(self.id_of, USUAL_END_TOKENS)
        for found in ids:
            if found is not None:
                return found
        raise Failure(
            f"{self.path} has no end token; set eos_token in the tokenizer_config.json beside it "
            "to one of its tokens"
        )
