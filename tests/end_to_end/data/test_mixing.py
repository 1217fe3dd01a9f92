"""--mix draws from its sources by weight."""

from collections import Counter

import pytest
from support.commands import run
from support.training import train

from .files import examples, megatron, parquet, refusal

SOURCES = {"a": range(100, 110), "b": range(200, 240), "c": range(300, 305)}


@pytest.fixture
def mix(tmp_path):
    a, b, c = ([[token, token] for token in tokens] for tokens in SOURCES.values())
    return (
        "--mix",
        f"5:{parquet(tmp_path / 'a:1.parquet', {'input_ids': a})}",
        f"3:{megatron(tmp_path / 'b', b)}",
        f"2.0:{parquet(tmp_path / 'c.parquet', {'input_ids': c, 'labels': c})}",
    )


def firsts(rows):
    return [row["input_ids"][0] for row in rows]


def test_each_source_gives_its_share_through_epochs_of_its_own(tokens, mix):
    drawn = firsts(examples(tokens, 400, *mix, shuffle=True))
    for start in range(0, 400, 10):
        assert Counter(token // 100 for token in drawn[start : start + 10]) == {1: 5, 2: 3, 3: 2}
    for source in SOURCES.values():
        own = [token for token in drawn if token in source]
        first, second = own[: len(source)], own[len(source) : 2 * len(source)]
        assert sorted(first) == sorted(second) == list(source)
        assert first != second


def test_what_is_held_out_is_never_drawn(tokens, mix):
    rows = examples(tokens, 400, *mix, "--eval-fraction", 0.2, shuffle=True)
    trained, held = set(firsts(rows[:400])), firsts(rows[400:])
    assert len(held) == 11
    everything = [token for source in SOURCES.values() for token in source]
    assert sorted([*trained, *held]) == everything
    assert [everything[row["source_row"]] for row in rows[400:]] == held
    assert "would be trained on" in refusal(tokens, *mix, mix[1], "--eval-fraction", 0.2)


def test_a_mixture_resumes_exactly(gpt, mix, tmp_path):
    flags = *mix, "--schedule", "constant", "--warmup-steps", 0
    whole = train(gpt, *flags, "--steps", 6).losses
    flags += "--checkpoint-dir", tmp_path / "checkpoints"
    run(gpt, *flags, "--steps", 3)
    changed = [str(flag).replace("2.0:", "9:", 1) for flag in flags]
    assert "--mix is 5, 3, 2 there" in run(gpt, *changed, "--steps", 6, status=1).stderr
    assert train(gpt, *flags, "--steps", 6).losses == whole[3:]


@pytest.mark.parametrize("source", ["data", "0:data", "nan:data", "1:", "1:synthetic"])
def test_a_source_needs_a_weight_and_a_path(tokens, source):
    assert "a weight above 0" in run(tokens, "--mix", source, status=2).stderr
