"""cumsum, argmax, top_k and T5's buckets, read as the gradients of probes that they multiply."""

import numpy as np
import pytest
from support.commands import build, check, write_model
from support.training import train, write_weights

BODY = """
  Dim rows{"rows", 4}, columns{"columns", 13}, k{"k", 5};
  Tensor loss = constant(0);
  auto probe = [&](const char* name, Tensor x) {
    loss += sum(cast(x, DType::f32) * m.parameter(name, x.shape(), ones()));
  };
  Tensor x = m.parameter("x", {rows, columns}, zeros());
  probe("sums", cumsum(x, columns));
  probe("first", argmax(x, columns));
  auto [values, indices] = top_k(x, columns, k);
  probe("values", values);
  probe("indices", indices);
  m.minimize(loss);"""
SPLIT = "--mesh", "x:2,y:3", "--layout", "rows:x,columns:y", "--pad", "columns"


@pytest.mark.parametrize("flags", [(), SPLIT], ids=["whole", "split-and-padded"])
def test_agree_with_numpy(flags, tmp_path):
    # Negative, so that padding would win, and with many ties.
    x = np.random.default_rng(0).integers(-6, 0, (4, 13)).astype(np.float32)
    model = write_model(tmp_path / "ordered.cc", BODY)
    initial = write_weights(tmp_path / "initial", {"x": x})
    executable = build(model, tmp_path / "train", *flags)
    found = train(executable, "--init", initial, "--init-partial", "--steps", 1).gradients

    top = np.argsort(-x, axis=1, kind="stable")[:, :5]
    pulls = np.tile(np.arange(13.0, 0, -1), (4, 1))
    pulls[np.arange(4)[:, None], top] += 1
    expected = {
        "sums": x.cumsum(1),
        "first": x.argmax(1),
        "indices": top,
        "values": np.take_along_axis(x, top, 1),
        "x": pulls,
    }
    for name, tensor in expected.items():
        np.testing.assert_array_equal(found[name], tensor, name)
    assert all(call["kind"] != "all_gather" for call in check(model, *flags)["collectives"])


def test_relative_buckets_have_the_published_edges(tmp_path):
    model = tmp_path / "buckets.cc"
    write_model(
        model,
        """
  Dim buckets{"buckets", 32}, queries{"queries", 150}, keys{"keys", 150};
  auto probe = [&](const char* name, bool causal) {
    Tensor table = cast(iota(buckets), DType::f32);
    return sum(relative_position_bias(table, buckets, 128, queries, keys, causal) *
               m.parameter(name, {queries, keys}, ones()));
  };
  m.minimize(probe("causal", true) + probe("both_ways", false));""",
    )
    model.write_text("#include <meshc/layers.h>\n" + model.read_text())
    found = train(build(model, tmp_path / "train"), "--steps", 1).gradients

    def bucket(distance, count):
        exact = count // 2
        wide = exact + exact * np.log2(np.maximum(distance, 1) / exact) / np.log2(128 / exact)
        return np.where(distance < exact, distance, np.minimum(wide.astype(int), count - 1))

    back = np.arange(150)[:, None] - np.arange(150)
    np.testing.assert_array_equal(found["causal"], bucket(np.maximum(back, 0), 32))
    np.testing.assert_array_equal(found["both_ways"], bucket(abs(back), 16) + 16 * (back < 0))
