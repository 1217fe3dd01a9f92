"""Prompts come from text and from files, and text streams out."""

import itertools
import json
import shutil
import socket
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, meshc, run, write_model
from support.generation import GENERATE, generate, write_rows
from support.launchers import MPIRUN
from support.paths import FIXTURES
from support.training import write_tensors, write_weights

from end_to_end.data import files

LLAMA = FIXTURES / "families/llama"
SUCCESSOR = """
  Dim batch{"batch", 2}, length{"length", 12}, vocab = m.dim("vocab", 256);
  Tensor ids = m.input("ids", {batch, length}, vocab);
  Tensor next = gather(m.parameter("next", {vocab}, zeros()), ids, vocab);
  m.generate({.tokens = ids, .logits = -abs(cast(iota(vocab), DType::f32) - next)});"""
TEMPLATE = (
    "{% for m in messages %}{{ m.content }} {{ 'w50' if m.role == 'user' else 'w60' }} {% endfor %}"
    "{% if add_generation_prompt %}{{ messages[-1].content }}0{% endif %}"
)


def successor(folder, vocab, pairs, *flags):
    """Each token is followed by the next id, but for those that `pairs` name."""
    model = write_model(folder / "successor.cc", SUCCESSOR)
    executable = build(model, folder / "generate", *GENERATE, "--set", f"vocab={vocab}", *flags)
    table = np.arange(1, vocab + 1, dtype=np.float32)
    table[list(pairs)] = list(pairs.values())
    return executable, write_weights(folder / "weights", {"next": table})


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Its tokenizer reads w17 as 17 and adds nothing. The end token, 2, follows w22."""
    folder = tmp_path_factory.mktemp("words")
    mesh = "--mesh", "x:2", "--layout", "batch:x"
    executable, weights = successor(folder, files.VOCAB, {22: 2}, *mesh)
    description = json.loads((files.tokenizer(folder / "tokenizer") / "tokenizer.json").read_text())
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    end = {"id": 2, "content": "</s>", "special": True, **flags}
    description |= {"post_processor": None, "added_tokens": [end]}
    (weights / "tokenizer.json").write_text(json.dumps(description))
    (weights / "chat_template.jinja").write_text(TEMPLATE)
    return executable, weights


def streamed(executable, weights, prompt, *flags, launcher=()) -> str:
    return run(*launcher, executable, "--init", weights, "--prompt", prompt, *flags).stdout


def test_a_prompt_streams_its_text_alone(words):
    assert streamed(*words, "w11 w19") == "w20 w21 w22"
    assert streamed(*words, "w11", "--chat", "--max-new-tokens", 2) == "w111 w112"
    assert streamed(*words, "w19", launcher=(*MPIRUN, "-np", 2)) == "w20 w21 w22"


def test_spaces_go_as_the_tokenizers_config_asks(words, tmp_path):
    executable, weights = words[0], shutil.copytree(words[1], tmp_path / "weights")
    path = weights / "tokenizer.json"
    path.write_text(path.read_text().replace('"w19"', '"\'"').replace('"w22"', '"."'))
    assert streamed(executable, weights, "w17") == "w18 ' w20 w21 ."
    (weights / "tokenizer_config.json").write_text('{"clean_up_tokenization_spaces": true}')
    assert streamed(executable, weights, "w17") == "w18'w20 w21."
    assert generate(executable, weights, [[17]])[0]["text"] == "w18'w20 w21."


def test_rows_of_text_keep_their_order(words):
    lines = generate(*words, [{"prompt": f"w{n}"} for n in (14, 22, 21, 20)])
    assert [line["ids"] for line in lines] == [[*range(n + 1, 23), 2] for n in (14, 22, 21, 20)]
    assert [line["text"] for line in lines[1:]] == ["", "w22", "w21 w22"]


def test_a_chat_is_continued_in_the_place_of_its_last_answer(words):
    question, answer = {"role": "user", "content": "w11"}, {"role": "assistant", "content": "w70"}
    rows = [{"messages": [question]}, {"messages": [question, answer]}]
    assert [line["ids"] for line in generate(*words, rows, "--max-new-tokens", 1)] == [[111]] * 2


def test_files_of_every_kind_are_numbered_through(words, tmp_path):
    executable, weights = words
    (tmp_path / "a.csv").write_bytes(b"\xef\xbb\xbfid; Prompt\r\n1; w30\r\n\r\n2; w40\r\n")
    padded = {"input_ids": [[0, 50], [60, 0]], "attention_mask": [[0, 1], [1, 0]]}
    files.parquet(tmp_path / "b.parquet", padded)
    files.gzipped(write_rows(tmp_path / "c.jsonl", [{"prompt": "w70", "completion": "w11"}]))
    data = [tmp_path / name for name in ("a.csv", "b.parquet", "c.jsonl.gz")]
    flags = "--predict", tmp_path / "out", "--max-new-tokens", 1
    run(executable, "--init", weights, "--data", *data, *flags)
    lines = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [(line["row"], *line["ids"]) for line in lines] == list(enumerate([31, 41, 51, 61, 71]))


def test_ids_come_first_unless_a_column_of_text_is_named(words):
    rows = [{"input_ids": [20], "question": "w21"}]
    assert generate(*words, rows)[0]["ids"] == [21, 22, 2]
    assert generate(*words, rows, "--column", "prompt=question")[0]["ids"] == [22, 2]
    with pytest.raises(AssertionError, match="--chat needs text"):
        generate(*words, rows, "--chat")


def test_ids_need_no_python(words, monkeypatch):
    monkeypatch.setenv("MESHC_PYTHON", "/absent/python")
    [line] = generate(*words, [[21]])
    assert (line["ids"], "text" in line) == ([22, 2], False)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([[1], [1] * 12], (), "row 1 of {} has 12 tokens"),
        ([[1], [1] * 9], ("--max-new-tokens", 4), "or rebuild with --set length=13"),
        ([[1], []], (), "row 1 of {} is empty"),
        ([[1], [1000]], (), "ids from 0 to 999"),
        ([[1]], ("--stop-id", 1000), "the stop id 1000 is no token"),
    ],
)
def test_a_prompt_that_does_not_fit_loses_nothing(rows, flags, message, words, tmp_path):
    executable, weights = words
    data = write_rows(tmp_path / "rows.jsonl", [{"input_ids": ids} for ids in rows])
    (tmp_path / "out").write_text("earlier")
    flags = "--data", data, "--predict", tmp_path / "out", *flags
    assert message.format(data) in run(executable, "--init", weights, *flags, status=1).stderr
    assert (tmp_path / "out").read_text() == "earlier"


def test_the_output_may_not_be_an_input(words, tmp_path):
    executable, weights = words
    data = write_rows(tmp_path / "rows.jsonl", [{"input_ids": [1]}])
    for output in data, weights / "tokenizer.json":
        result = run(executable, "--init", weights, "--data", data, "--predict", output, status=1)
        assert "would overwrite the input" in result.stderr


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_each_write_has_whole_characters(has_tokenizer, tmp_path):
    text = "aé€😀z".encode()
    executable, weights = successor(tmp_path, 256, dict(itertools.pairwise(text)))
    if has_tokenizer:
        vocab = {f"<0x{byte:02X}>": byte for byte in range(256)}
        model = {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": True}
        description = {"version": "1.0", "model": model, "decoder": {"type": "ByteFallback"}}
        (weights / "tokenizer.json").write_text(json.dumps(description))
    # This kind of socket keeps the writes apart.
    reader, writer = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with reader:
        with writer:
            flags = "--init", weights, "--prompt", "a", "--stop-id", str(ord("z"))
            subprocess.run([executable, *flags], stdout=writer, check=True)
        writes = list(iter(lambda: reader.recv(64), b""))
    assert writes == [character.encode() for character in "é€😀z"]


def test_an_adapter_applies_merged_or_not(tmp_path):
    adapter, sizes = FIXTURES / "families/llama-lora", ("--set", "batch=2,length=16")
    config = json.loads((adapter / "adapter_config.json").read_text())
    lora = "--lora", config["r"], "--lora-alpha", config["lora_alpha"]
    lora += "--lora-targets", ",".join(config["target_modules"])
    trainer = build(LLAMA, tmp_path / "train", *sizes, *lora)
    saving = "--steps", 0, "--save", tmp_path / "merged", "--merge"
    run(trainer, "--init", LLAMA, "--adapter", adapter, *saving)
    prompts, plain = [[5, 9], [70]], build(LLAMA, tmp_path / "plain", *sizes, *GENERATE)
    expected = [line["logprob"] for line in generate(plain, tmp_path / "merged", prompts)]
    assert [line["logprob"] for line in generate(plain, LLAMA, prompts)] != pytest.approx(expected)
    for executable in plain, build(LLAMA, tmp_path / "adapted", *sizes, *lora, *GENERATE):
        lines = generate(executable, LLAMA, prompts, "--adapter", adapter)
        assert [line["logprob"] for line in lines] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "beams"), [("families/llama", 3), ("t5", 1)])
def test_16_bits_stay_near_f32(name, beams, tmp_path):
    def logprobs(precision):
        flags = *GENERATE, "--beams", beams, "--set", "length=16", "--precision", precision
        executable = build(FIXTURES / name, tmp_path / precision, *flags)
        prompts = [[5, 9, 33], [70], [8, 8, 4, 100]]
        lines = generate(executable, FIXTURES / name, prompts, "--max-new-tokens", 2)
        return [line["logprob"] for line in lines]

    expected = logprobs("f32")
    assert logprobs("bf16") == pytest.approx(expected, abs=0.1)
    assert logprobs("f16") == pytest.approx(expected, abs=0.02)


def test_an_overflow_in_f16_is_an_error(tmp_path):
    weights = shutil.copytree(FIXTURES / "t5", tmp_path / "weights")
    tensors = load_file(weights / "model.safetensors")
    name = "encoder.block.0.layer.1.DenseReluDense.{}.weight"
    tensors |= {name.format(part): tensors[name.format(part)] * 3000 for part in ("wi", "wo")}
    write_tensors(weights / "model.safetensors", tensors)
    executable = build(weights, tmp_path / "generate", *GENERATE, "--precision", "f16")
    with pytest.raises(AssertionError, match="over f16's range"):
        generate(executable, weights, [[5, 9]])


def test_a_t5_that_was_trained_here_answers_its_questions(tmp_path):
    pairs = {
        f"w{10 + i} w{30 - i}": " ".join(f"w{40 + i + j}" for j in range(1 + i % 3))
        for i in range(8)
    }
    rows = [{"prompt": prompt, "completion": answer} for prompt, answer in pairs.items()]
    sizes = "layers=1,d_model=32,heads=2,d_kv=8,d_ff=32,batch=8,length=8,target_length=8,dropout=0"
    flags = "--set", f"{sizes},vocab={files.VOCAB}", "--mesh", "model:2"
    run(
        build("t5", tmp_path / "train", *flags),
        *("--data", write_rows(tmp_path / "rows.jsonl", rows), "--save", tmp_path / "tuned"),
        *("--tokenizer", files.tokenizer(tmp_path / "tokenizer"), "--steps", 150, "--lr", 0.02),
    )
    executable = build("t5", tmp_path / "generate", *flags, *GENERATE, "--beams", 2)
    lines = generate(executable, tmp_path / "tuned", rows)
    assert [line["text"] for line in lines] == [f"{answer} </s>" for answer in pairs.values()]


def test_verify_compares_the_tokens():
    result = meshc("verify", LLAMA, *GENERATE, "--set", "length=16", "--mesh", "batch:2,model:2")
    assert "the predictions agree" in result.stdout


def test_a_plan_for_decoding_builds():
    flags = (
        "llama",
        "--set",
        "layers=2,batch=8",
        "--hardware",
        "h100",
        "--target",
        "cuda",
        *GENERATE,
    )
    plans = json.loads(meshc("plan", *flags, "--devices", 4, "--format", "json").stdout)["plans"]
    assert plans
    for plan in plans:
        meshc("check", *flags, *plan["args"], "--strict")
