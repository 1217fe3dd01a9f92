"""Random tokens follow the model's distribution, and depend on neither mesh nor batch."""

import json
import shutil

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.generation import GENERATE, generate, log_softmax
from support.paths import FIXTURES
from support.training import write_weights

LLAMA = FIXTURES / "families/llama"
ROWS = 6000
LOGITS = np.array([2, -1, 0.5, 1.5, -3, 0, 1, -0.5], np.float32)
BIGRAMS = """
  Dim batch{"batch", 50}, length{"length", 4}, vocab{"vocab", 8}, previous{"previous", 8};
  Tensor ids = m.input("ids", {batch, length}, previous);
  Tensor table = m.parameter("table", {previous, vocab}, zeros());
  m.generate({.tokens = ids, .logits = gather(table, ids, previous)});"""


@pytest.fixture(scope="module")
def bigrams(tmp_path_factory):
    """Its logits are the same after every token."""
    folder = tmp_path_factory.mktemp("bigrams")
    model = write_model(folder / "bigrams.cc", BIGRAMS)
    executable = build(
        model, folder / "generate", *GENERATE, "--mesh", "x:2", "--layout", "vocab:x"
    )
    return executable, write_weights(folder / "weights", {"table": np.tile(LOGITS, (8, 1))})


def distribution(temperature, top_k, top_p, penalty):
    """After the prompt [0, 1], as transformers filters it."""
    logits = LOGITS.copy()
    logits[:2] = logits[0] / penalty, logits[1] * penalty
    order = np.argsort(-logits)[: top_k or None]
    shares = np.exp(log_softmax(logits[order] / temperature))
    shares[np.cumsum(shares) - shares >= top_p] = 0
    return np.bincount(order, shares / shares.sum(), len(LOGITS))


def assert_fits(tokens, shares):
    counts, possible = np.bincount(tokens, minlength=len(shares)), shares > 0
    assert not counts[~possible].any()
    expected = len(tokens) * shares[possible]
    chi_square, freedom = ((counts[possible] - expected) ** 2 / expected).sum(), possible.sum() - 1
    assert chi_square <= freedom + 5 * np.sqrt(2 * freedom)


@pytest.mark.parametrize(
    "settings",
    [(1, 0, 1, 1), (0.6, 0, 1, 1), (1.5, 4, 1, 1), (1, 0, 0.8, 1), (2, 5, 0.7, 3), (1, 0, 1e-9, 1)],
)
def test_frequencies_fit(settings, bigrams):
    names = "--temperature", "--top-k", "--top-p", "--repetition-penalty"
    flags = [word for pair in zip(names, settings, strict=True) for word in pair]
    lines = generate(*bigrams, [[0, 1]] * ROWS, "--max-new-tokens", 1, *flags)
    tokens = [line["ids"][0] for line in lines]
    assert_fits(tokens, distribution(*settings))
    assert [line["logprob"] for line in lines] == pytest.approx(
        log_softmax(LOGITS)[tokens], abs=1e-5
    )


def test_draws_are_independent_between_positions_rows_and_seeds(bigrams):
    def tokens(seed):
        lines = generate(*bigrams, [[0, 1]] * ROWS, "--top-k", 4, "--seed", seed)
        return np.array([line["ids"] for line in lines])

    first, second, shares = tokens(0), tokens(1), distribution(1, 4, 1, 1)
    for other in first[:, 1], np.roll(first[:, 0], 1), second[:, 0], np.roll(second[:, 0], 1):
        assert_fits(8 * first[:, 0] + other, np.outer(shares, shares).ravel())


def test_tokens_depend_on_neither_mesh_nor_batch(tmp_path):
    prompts = json.loads((LLAMA / "generation.json").read_text())["prompts"]

    def tokens(*options):
        executable = build(LLAMA, tmp_path / "generate", *GENERATE, *options)
        flags = "--temperature", 1.3, "--top-k", 40, "--top-p", 0.95, "--seed", 5, "--stop-id", 14
        return [line["ids"] for line in generate(executable, LLAMA, prompts, *flags)]

    expected = tokens("--set", "batch=2,length=24")
    assert len({token for ids in expected for token in ids}) > 32
    for mesh in "", "batch:2,model:2", "model:2":
        for batch in (2, 6) if mesh else (6,):
            assert tokens("--set", f"batch={batch},length=24", "--mesh", mesh) == expected


@pytest.fixture
def configured(bigrams, tmp_path):
    executable, weights = bigrams
    folder = shutil.copytree(weights, tmp_path / "weights")

    def with_config(**config):
        (folder / "generation_config.json").write_text(json.dumps(config))
        return executable, folder

    return with_config


def test_the_generation_config_gives_the_defaults(bigrams, configured):
    prompts = [[1]] * 40
    config = {"do_sample": True, "temperature": 2.0, "top_k": 3, "eos_token_id": [3, 6]}
    flags = "--temperature", 2, "--top-k", 3, "--stop-id", 3, "--stop-id", 6
    assert generate(*configured(**config), prompts) == generate(*bigrams, prompts, *flags)
    assert generate(*configured(**config), [[1]], "--temperature", 0)[0]["ids"] == [0, 0, 0]
    assert generate(*configured(temperature=2.0, max_length=3), [[1]])[0]["ids"] == [0, 0]
    assert generate(*configured(eos_token_id=0), [[1]], "--stop-id", 5)[0]["ids"] == [0, 0, 0]
    assert generate(*configured(max_new_tokens=2048), [[1]])[0]["ids"] == [0, 0, 0]


def test_a_key_for_sampling_counts_just_if_the_flags_sample(configured):
    assert generate(*configured(do_sample=True, min_p=0.5), [[1]], "--temperature", 0)
    with pytest.raises(AssertionError, match="min_p"):
        generate(*configured(min_p=0.5), [[1]], "--temperature", 1)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"no_repeat_ngram_size": 3}, "which this build cannot do"),
        ({"do_sample": True, "min_p": 0.1}, "which this build cannot do"),
        ({"top_k": 2.5}, '"top_k" must be a whole number'),
        ({"do_sample": "true"}, '"do_sample" must be true or false'),
        ({"repetition_penalty": 0}, "repetition_penalty must be above 0"),
        ({"eos_token_id": "</s>"}, "must be an id or a list of ids"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(config, reason, configured):
    executable, folder = configured(**config)
    error = run(executable, "--init", folder, "--prompt", "\1", status=1).stderr
    assert "generation_config.json" in error
    assert reason in error
