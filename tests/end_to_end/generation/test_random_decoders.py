"""Decoding a random model gives what the whole model computes for the same sequence.

MESHC_DECODER_SEEDS=100:200 draws others.
"""

import os
import random

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, run, write_model
from support.generation import GENERATE, generate, log_softmax
from support.training import write_tensors

SEEDS = range(*map(int, os.environ.get("MESHC_DECODER_SEEDS", "0:18").split(":")))
VOCAB, SOURCE_LENGTH = 24, 12

START = """
  Dim batch = m.dim("batch", {batch}), length{{"length", {length}}}, keys{{"keys", {length}}};
  Dim source_length{{"source_length", 12}}, source_keys{{"source_keys", 12}}, layers{{"layers", 2}};
  Dim vocab{{"vocab", 24}}, d{{"d", 6}}, heads{{"heads", 2}}, group{{"group", 2}};
  Dim depth{{"depth", 4}}, rounds{{"rounds", 3}};
  int count = 0;
  auto weight = [&](const Shape& shape) {{
    return m.parameter("w" + std::to_string(count++), shape, normal(0.5));
  }};
  auto attend = [&](Tensor x, Dim queries, Tensor y, Dim from, Dim to, AttentionOptions options) {{
    Tensor q = contract(x, weight({{d, heads, group, depth}}), d);
    Tensor k = rename(contract(y, weight({{d, heads, depth}}), d), from, to);
    Tensor v = rename(contract(y, weight({{d, heads, depth}}), d), from, to);
    Tensor seen = attention(q, k, v, queries, to, depth, options);
    return tanh(contract(seen, weight({{heads, group, depth, d}}), {{heads, group, depth}}));
  }};
  auto recur = [&](Tensor x, Dim along, auto cell, Direction direction = Direction::forward) {{
    Shape rest = x.shape();
    std::erase(rest, along);
    return m.scan(along, {{broadcast(weight({{d}}), rest), constant(0)}}, {{x, iota(along)}},
                  [&](std::vector<Tensor> c, std::vector<Tensor> in) {{
      Tensor h = cell(c[0] * weight({{d}}) + in[0] + sin(c[1] * cast(in[1], DType::f32)));
      return Scanned{{{{tanh(h), c[1] + 0.5}}, {{h}}}};
    }}, direction);
  }};
  auto same = [](Tensor x) {{ return x; }};
  Tensor ids = m.input("ids", {{batch, length}}, vocab), table = weight({{vocab, d}});
  Tensor x = gather(table, ids, vocab);
"""
ENCODER = """
  Tensor source = m.input("source", {batch, source_length}, vocab);
  m.pad_rows(source, 0);
  Tensor memory = gather(table, source, vocab) + weight({source_length, d});
  Tensor is_token = rename(source != 0, source_length, source_keys);
"""


def attention(draw, in_stack):
    window = f"constant({draw.randint(1, 9)}, {{}}, DType::i32)"
    options = [
        ".mask = rename(ids % 5 != 0, length, keys)",
        ".bias = weight({heads}) * cast(iota(length) - iota(keys), DType::f32)",
        ".window = " + (f"where(m.layer_index() == 1, {window}, 20)" if in_stack else window),
    ]
    chosen = "".join(f", {option}" for option in options if draw.random() < 0.35)
    return f"x += attend(x, length, x, length, keys, {{.causal = true{chosen}}});"


def block(draw, has_source, in_stack):
    choices = [
        attention(draw, in_stack),
        attention(draw, in_stack),
        f"x += weight({{d}}) * shift(tanh(x), length, {draw.randint(1, 5)}, 0.5);",
        "x += cumsum(tanh(x), length) / cast(iota(length) + 1, DType::f32);",
        "x += weight({length, d});",
        "x += sin(cast(iota(length), DType::f32) * weight({d}));",
        "x += gather(weight({vocab, d}), shift(ids, length, 2), vocab);",
        "x = x * rsqrt(mean(square(x), d) + 0.1);",
        '{ Dim few{"few", 5}; Tensor k = weight({few, d}); '
        "x += attention(x, k, k, length, few, d, {.causal = true}); }",
    ]
    if has_source:
        choices += [
            "x += attend(x, length, memory, source_length, source_keys, {.mask = is_token});",
            "x += attend(x, length, memory, source_length, source_keys, {});",
            "x += mean(memory, source_length);",
            "x += slice_at(tanh(memory), source_length, 1);",
            'x += mean(tanh(pad(memory, source_length, 2, 0, 1)), Dim{"source_length", 14});',
        ] * 2
    return draw.choice(choices)


def scan_block(draw, has_source, in_stack):
    """Along the tokens or along another dimension, with a stack or a cache inside."""
    choices = [
        "x += recur(x, length, same).outputs[0];",
        "x += recur(x, length, [&](Tensor h) { return h * mean(square(sin(h)), d); }).outputs[0];",
        "x += mean(recur(x * weight({rounds}), rounds, same, Direction::reverse).outputs[0], "
        "rounds);",
        "x += recur(x * weight({rounds}), rounds, [&](Tensor h) "
        "{ return attend(h, length, h, length, keys, {.causal = true}); }).carried[0];",
        "x += recur(weight({length, d}), length, same, Direction::reverse).outputs[0];",
    ]
    if not in_stack:
        choices.append(
            "x += recur(x, length, [&](Tensor h) { return m.stack(rounds, h, "
            "[&](Tensor y) { return sin(y * weight({d})); }); }).outputs[0];"
        )
    if has_source:
        choices += [
            "x += recur(memory, source_length, same, Direction::reverse).carried[0];",
            "x += attend(x, length, recur(memory, source_length, same).outputs[0], "
            "source_length, source_keys, {.mask = is_token});",
            "x += recur(x, length, [&](Tensor h) { return contract(softmax(contract(h, "
            "tanh(memory), d), source_length), memory, source_length); }).outputs[0];",
        ] * 2
    return draw.choice(choices)


def model_text(draw, length, has_source, has_scans) -> str:
    lines = [START.format(batch=draw.choice([2, 4]), length=length)]
    if has_source:
        attends = "source_length, source_keys, {.mask = is_token});"
        lines.append(ENCODER)
        mixings = ["shift(memory, source_length, -1)", "tanh(cumsum(memory, source_length))"]
        lines += [f"memory += {mixing};" for mixing in mixings if draw.random() < 0.4]
        if draw.random() < 0.5:
            lines.append(f"memory += attend(memory, source_length, memory, {attends}")
        lines.append(f"x += attend(x, length, memory, {attends}")
    lines += [block(draw, has_source, in_stack=False) for _ in range(draw.randint(0, 2))]
    layer = [block(draw, has_source, in_stack=True) for _ in range(draw.randint(1, 3))]
    if has_scans:
        lines.append(scan_block(draw, has_source, in_stack=False))
        layer.append(scan_block(draw, has_source, in_stack=True))
    lines += ["x = m.stack(layers, x, [&](Tensor x) {", *layer, "return x; });"]
    source = ", .source = source, .start = 3" if has_source else ""
    return "\n".join(lines) + (
        '\nTensor logits = contract(x, weight({d, vocab}), d);\nm.predict("logits", logits);\n'
        f"m.minimize(mean(logits));\nm.generate({{.tokens = ids, .logits = logits{source}}});"
    )


def whole_logits(trainer, weights, sequences, length, sources=None):
    def padded(rows, size):
        return np.array([(row + [0] * size)[:size] for row in rows])

    inputs = {"ids": padded(sequences, length)}
    if sources:
        inputs["source"] = padded(sources, SOURCE_LENGTH)
    data, file = (
        write_tensors(weights.with_name("whole.safetensors"), inputs),
        weights / "out.safetensors",
    )
    run(trainer, "--init", weights, "--steps", 0, "--eval-data", data, "--predict", file)
    return log_softmax(load_file(file)["logits"])


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_whole_model(seed, tmp_path):
    draw = random.Random(seed)
    length, has_source, beams = draw.choice([8, 48, 200]), seed % 3 == 2, draw.choice([1, 1, 3])
    model = write_model(tmp_path / "drawn.cc", model_text(draw, length, has_source, seed >= 12))
    trainer, weights = build(model, tmp_path / "train"), tmp_path / "weights"
    run(trainer, "--steps", 0, "--save", weights)

    split = draw.sample(["batch", "heads", "vocab", "d", "keys", "layers", "group", "depth"], 2)
    layout = "--mesh", "x:2,y:2", "--layout", f"{split[0]}:x,{split[1]}:y"
    executable = build(model, tmp_path / "generate", *GENERATE, "--beams", beams, *layout)
    longest = SOURCE_LENGTH if has_source else length - 1
    prompts = [draw.choices(range(1, VOCAB), k=draw.randint(1, longest)) for _ in range(7)]
    samples = beams == 1 and draw.random() < 0.5
    lines = generate(executable, weights, prompts, "--stop-id", 7, "--temperature", int(samples))

    starts = [[3]] * len(prompts) if has_source else prompts
    sequences = [start + line["ids"] for start, line in zip(starts, lines, strict=True)]
    expected = whole_logits(trainer, weights, sequences, length, prompts if has_source else None)
    for start, line, logprobs in zip(starts, lines, expected, strict=True):
        ids = line["ids"]
        assert 7 not in ids[:-1]
        assert ids[-1] == 7 or len(start) + len(ids) == length + has_source
        choices = logprobs[len(start) - 1 :][: len(ids)]
        chosen = choices[np.arange(len(ids)), ids]
        assert line["logprob"] == pytest.approx(chosen.sum(), abs=1e-3)
        assert samples or beams > 1 or chosen == pytest.approx(choices.max(-1), abs=1e-4)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("x += attend(x, length, x, length, keys, {});", "attention may look ahead"),
        ("x += shift(x, length, -1);", "shift may look ahead"),
        ("x += roll(x, length, 1);", "roll may look ahead"),
        ("x += recur(x, length, same).carried[0];", "scan may look ahead"),
        ("x += recur(x, length, same, Direction::reverse).outputs[0];", "scan may look ahead"),
        ("x += recur(x, batch, same).outputs[0];", "each prompt is decoded by itself"),
        (
            'x += conv(x, constant(1, {{"tap", 3}}), {length}, {.padding = 1});',
            "slides along length",
        ),
        ("x -= max(x, length);", "max may look ahead"),
        (
            'x += cast(sum(m.input("attention_mask", {batch, length}, d), length), DType::f32);',
            "sum may look ahead",
        ),
        ("x -= sum(x, batch);", "each prompt is decoded by itself"),
        ('x += m.input("image", {batch, d});', "the input 'image', which a prompt does not give"),
    ],
)
def test_an_op_that_cannot_be_decoded_is_reported_at_its_line(line, reason, tmp_path):
    end = "m.generate({.tokens = ids, .logits = contract(x, table, d)});"
    model = write_model(tmp_path / "drawn.cc", f"{START.format(batch=2, length=8)}{line}\n{end}")
    [error] = check(model, *GENERATE, status=1)["diagnostics"]
    assert error["code"] == "cannot-generate"
    assert reason in error["message"]
    blamed = model.read_text().splitlines()[error["line"] - 1]
    helpers = {"attend": "attention(", "recur": "m.scan("}
    assert blamed == line or any(name in line and op in blamed for name, op in helpers.items())
