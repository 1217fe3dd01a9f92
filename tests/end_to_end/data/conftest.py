"""Tiny executables whose --print-examples shows what the data becomes."""

import pytest
from support.commands import build, write_model

from .files import LENGTH, VOCAB

TINY = f"layers=1,d_model=8,heads=2,batch=4,length={LENGTH},vocab={VOCAB}"

EVENTS = """
  const Dim batch = m.dim("batch", 4), length = m.dim("length", 4), vocab = m.dim("vocab", 200000);
  const Tensor items = m.input("item", {batch, length}, vocab);
  const Tensor next = m.labels("next", {batch, length}, vocab);
  const Tensor kind = m.input("kind", {batch, length}, {"kinds", 200000});
  const Tensor price = m.input("price", {batch, length});
  m.from_events(items, next, {kind, price});
  const Tensor score = gather(m.parameter("table", {vocab}, normal(1)), items, vocab) + price;
  m.minimize(mean(where(next > kind, score * score, score)));
  m.predict("score", score);
"""

TOKENS = """
  const Dim batch = m.dim("batch", 4), length{"length", 2}, vocab{"vocab", 2147483647};
  const Tensor ids = m.input("input_ids", {batch, length}, vocab);
  m.from_documents(ids, m.labels("labels", {batch, length}, vocab, ids));
  const Tensor weight = m.parameter("weight", {length}, ones());
  m.minimize(mean(where(ids > 7, weight, 0)));
  m.predict("ids", ids);
"""


CLASSIFIER = f"""
  const Dim batch = m.dim("batch", 4), length{{"length", 8}}, vocab{{"vocab", {VOCAB}}};
  const Dim classes = m.dim("classes", 3), two{{"two", 2}};
  const Tensor ids = m.input("input_ids", {{batch, length}}, vocab);
  const Tensor mask = m.input("attention_mask", {{batch, length}}, two);
  const Tensor types = m.input("token_type_ids", {{batch, length}}, two);
  const Tensor labels = m.labels("labels", {{batch}}, classes);
  const Tensor words = gather(m.parameter("table", {{vocab, classes}}, normal(1)), ids, vocab);
  const Tensor logits = sum(where(mask > types, words, 0), {{length}});
  m.minimize(mean(where(labels > 0, logits * logits, logits)));
  m.predict("logits", logits);
"""


def builtin(model, settings, *flags):
    @pytest.fixture(scope="session")
    def executable(tmp_path_factory):
        return build(model, tmp_path_factory.mktemp(model) / "train", "--set", settings, *flags)

    return executable


gpt = builtin("gpt2", TINY)
packed = builtin("gpt2", TINY, "--pack")
bert = builtin("bert", f"{TINY},max_predictions=4")
t5 = builtin("t5", f"{TINY},d_kv=4,d_ff=8,target_length=8")


@pytest.fixture(scope="session")
def events_source(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("events") / "events.cc", EVENTS)


@pytest.fixture(scope="session")
def events(events_source):
    return build(events_source, events_source.with_name("train"))


@pytest.fixture(scope="session")
def split_events(events_source):
    layout = ("--mesh", "a:2,b:2", "--layout", "batch:a,length:b")
    return build(events_source, events_source.with_name("split"), *layout)


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    source = write_model(tmp_path_factory.mktemp("classifier") / "classifier.cc", CLASSIFIER)
    return build(source, source.with_name("train"))


@pytest.fixture(scope="session")
def tokens(tmp_path_factory):
    """Takes any stream of ids that are not negative, two at a time."""
    source = write_model(tmp_path_factory.mktemp("tokens") / "tokens.cc", TOKENS)
    return build(source, source.with_name("train"))
