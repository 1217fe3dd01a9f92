"""Published models write transformers' text.

This downloads 1.2 GB. Run it with MESHC_PUBLISHED=1, where torch and transformers are installed.
"""

import os

import pytest
from support.commands import build, run
from support.generation import GENERATE, generate, write_rows

if not os.environ.get("MESHC_PUBLISHED"):
    pytest.skip("set MESHC_PUBLISHED=1 to download the published models", allow_module_level=True)

import huggingface_hub
import transformers

NEW_TOKENS = 32
SENTENCES = [
    "Good morning.",
    "The house by the river is older than the bridge.",
    "Where can I buy a ticket, and how much does it cost?",
    "She didn't say why the café closed at 5 o'clock.",
    "If it rains tomorrow, we will stay at home and read the long letter that came on Monday.",
]


def download(name):
    patterns = ["model.safetensors", "*.json", "vocab.*", "merges.txt", "*.jinja"]
    return huggingface_hub.snapshot_download(name, allow_patterns=patterns)


@pytest.mark.parametrize(
    ("name", "beams"),
    [
        ("google-t5/t5-small", 4),
        ("google/flan-t5-small", 4),
        ("distilbert/distilgpt2", 1),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 1),
    ],
)
def test_writes_the_text_of_transformers(name, beams, tmp_path):
    folder = download(name)
    tasks = ["translate English to German: ", "translate English to French: ", "summarize: ", ""]
    prompts = [task + sentence for task in tasks for sentence in SENTENCES]
    tokenizer, translates = transformers.AutoTokenizer.from_pretrained(folder), "t5" in name
    kind = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype="float32")
    chats = ("--chat",) * ("Instruct" in name)

    def text_of_transformers(prompt):
        chat = [{"role": "user", "content": prompt}]
        inputs = (
            tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
            if chats
            else tokenizer(prompt, return_tensors="pt")
        )
        [ids] = model.generate(**inputs, num_beams=beams, max_new_tokens=NEW_TOKENS)
        first = 1 if translates else inputs["input_ids"].shape[1]
        return tokenizer.decode(ids[first:], skip_special_tokens=True)

    flags = *GENERATE, "--beams", beams, "--set", "batch=4,length=128"
    executable = build(folder, tmp_path / "generate", *flags)
    flags = "--max-new-tokens", NEW_TOKENS, *chats
    lines = generate(executable, folder, [{"prompt": prompt} for prompt in prompts], *flags)
    assert [line["text"] for line in lines] == [text_of_transformers(prompt) for prompt in prompts]
    assert (
        run(executable, "--init", folder, "--prompt", prompts[3], *flags).stdout == lines[3]["text"]
    )


def test_a_fine_tuned_t5_answers_its_questions(tmp_path):
    folder = download("google/flan-t5-small")
    answers = ["a green lantern", "seven", "under the stairs", "the second baker from Ulm"]
    rows = [{"prompt": f"What is secret {i}?", "completion": a} for i, a in enumerate(answers)]
    sizes = "--set", "batch=4,length=16,target_length=16,dropout=0"
    run(
        build(folder, tmp_path / "train", *sizes),
        *("--init", folder, "--data", write_rows(tmp_path / "rows.jsonl", rows)),
        *("--steps", 40, "--lr", 5e-4, "--save", tmp_path / "tuned"),
    )
    executable = build(folder, tmp_path / "generate", *sizes, *GENERATE, "--beams", 4)
    assert [line["text"] for line in generate(executable, folder, rows)] != answers
    assert [line["text"] for line in generate(executable, tmp_path / "tuned", rows)] == answers
