"""Each contender is prepared once for a model, and then gives a turn for each batch size."""

import json
import math
import random
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import transformers

from generation_speed.gguf_file import write_gguf

PROMPT_TOKENS, NEW_TOKENS = 32, 128


class Times(NamedTuple):
    first_token: float
    all_tokens: float


Turn = Callable[[], Times]


def run(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)


@dataclass
class Job:
    folder: Path
    model: Any  # As transformers loads it.
    scratch: Path
    threads: int

    def prompts(self, batch: int) -> list[list[int]]:
        return [
            random.Random(row).choices(range(10, 1000), k=PROMPT_TOKENS) for row in range(batch)
        ]


def meshc_turn(meshc: Path, job: Job, batch: int) -> Turn:
    executable, rows, lines = (job.scratch / name for name in ("generate", "in.jsonl", "out.jsonl"))
    sizes = f"batch={batch},length=512"
    if job.model.config.is_encoder_decoder:
        sizes += f",target_length={NEW_TOKENS}"
    # A bare "gpt2" would be the built-in.
    run(meshc, "build", f"{job.folder}/", "--for", "generate", "--set", sizes, "-o", executable)
    rows.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in job.prompts(batch)))
    unlikely_token = job.model.config.vocab_size - 2

    def turn() -> Times:
        said = run(
            *(executable, "--init", job.folder, "--data", rows, "--predict", lines),
            *("--max-new-tokens", NEW_TOKENS, "--stop-id", unlikely_token, "--temperature", 0),
            *("--threads", job.threads),
        ).stderr
        [(tokens, whole, first)] = re.findall(r"generated (\d+) tokens in (\S+) s.* (\S+) s", said)
        if int(tokens) != batch * NEW_TOKENS:
            raise SystemExit(f"error: a sequence of {job.folder} stopped early")
        return Times(float(first), float(whole))

    return turn


def ctranslate2_turn(job: Job, batch: int) -> Turn:
    converted = job.scratch / "ctranslate2"
    if not converted.exists():
        ctranslate2.converters.TransformersConverter(str(job.folder)).convert(str(converted))
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.folder)
    prompts = [tokenizer.convert_ids_to_tokens(ids) for ids in job.prompts(batch)]
    translates = job.model.config.is_encoder_decoder
    kind = ctranslate2.Translator if translates else ctranslate2.Generator
    engine = kind(str(converted), compute_type="float32", intra_threads=job.threads)

    def seconds_for(tokens: int) -> float:
        start = time.perf_counter()
        if translates:
            results = engine.translate_batch(
                prompts, beam_size=1, min_decoding_length=tokens, max_decoding_length=tokens
            )
            lengths = {len(result.hypotheses[0]) for result in results}
        else:
            results = engine.generate_batch(
                prompts, min_length=tokens, max_length=tokens, include_prompt_in_result=False
            )
            lengths = {len(result.sequences[0]) for result in results}
        if lengths != {tokens}:
            raise SystemExit(f"error: CTranslate2 gave {lengths} tokens, not {tokens}")
        return time.perf_counter() - start

    return lambda: Times(seconds_for(1), seconds_for(NEW_TOKENS))


def llama_cpp_turn(programs: Path, job: Job, batch: int, flash_attention: str) -> Turn:
    file = job.scratch / "model.gguf"
    if not file.exists():
        write_gguf(job.model, file)
    flags = "-m", file, "-t", job.threads, "-ctk", "f32", "-ctv", "f32", "-fa", flash_attention

    def turn() -> Times:
        """This program feeds random tokens, and so is spared choosing them."""
        said = run(
            *(programs / "llama-batched-bench", *flags, "-c", batch * 256),
            *("-npp", PROMPT_TOKENS, "-ntg", NEW_TOKENS - 1, "-npl", batch),
            *("--output-format", "jsonl"),
        ).stdout
        result = json.loads(said[said.index("{") : said.rindex("}") + 1])
        return Times(result["t_pp"], result["t"])

    def turn_with_encoder() -> Times:
        """This one has a single short prompt for all sequences, and does not time the encoder."""
        said = run(
            *(programs / "llama-batched", *flags, "-kvu", "--top-k", 1),
            *("-p", "x", "-n", NEW_TOKENS, "-np", batch),
        ).stderr
        [speed] = re.findall(r"speed: (\S+) t/s", said)
        return Times(math.nan, batch * NEW_TOKENS / float(speed))

    return turn_with_encoder if job.model.config.is_encoder_decoder else turn
