// Next-item recommendation: a causal transformer over a session's items, as in Transformers4Rec.

#include <algorithm>
#include <cmath>

#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

constexpr int kPadding = 0;

void next_item(Model& m) {
  m.require_config("model_type", "next-item");
  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 32, suggestion_key("positions"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim positions = table_positions(m, length, "positions");
  const Dim layers = m.dim("layers", 2, "layers");
  const Dim vocab = m.dim("vocab", 65536, "items");
  const Dim d_model = m.dim("d_model", 128, "width");
  const Dim heads = m.dim("heads", 8, "heads");
  const Dim d_kv = head_depth(m, d_model, heads);
  const Dim d_ff = m.dim("d_ff", 4 * d_model.size, "feed_forward_width");
  require(vocab.size > 1, "vocab counts the padding id 0, so it must be at least 2");
  const Dim recommended = m.dim("recommended", std::min<int64_t>(20, vocab.size - 1));
  require(recommended.size < vocab.size, "recommended is over the number of items; lower it");
  const double rate = m.setting("dropout", 0.1, training_key("dropout"));
  const Initializer init = normal(0.02);

  // The residual stream names its sequence apart, so that a layout can split it alone.
  auto to_stream = [&](Tensor x) { return rename(x, length, residual_length); };
  auto norm = [&](const std::string& name, Tensor x) {
    return layer_norm(m, name, x, d_model, 1e-5);
  };
  auto from_stream = [&](Tensor x) { return rename(x, residual_length, length); };
  auto write = [&](const std::string& name, Tensor y, const Shape& in) {
    const Tensor projected = to_stream(project(m, name, y, in, {d_model}, init));
    return dropout(projected + m.parameter(name + ".bias", {d_model}, zeros()), rate);
  };

  const Tensor items = m.input("item_id", {batch, length}, vocab);
  const Tensor next = m.labels("next_item_id", {batch, length}, vocab);
  const Tensor table = m.parameter("items.weight", {vocab, d_model}, init);
  Tensor embedded = to_stream(gather(table, items, vocab));
  embedded += gather(m.parameter("positions.weight", {positions, d_model}, init),
                     iota(residual_length), positions);
  std::vector<Tensor> features;
  for (const auto& [name, size] : m.features()) {
    const std::string weight = "features." + name + ".weight";
    if (size) {
      const Dim categories{"categories", *size};
      const Tensor ids = features.emplace_back(m.input(name, {batch, length}, categories));
      embedded +=
          gather(m.parameter(weight, {categories, d_model}, init), to_stream(ids), categories);
    } else {
      // The logarithm keeps a price or a time from drowning the item.
      const Tensor x = to_stream(features.emplace_back(m.input(name, {batch, length})));
      embedded += sign(x) * log1p(abs(x)) * m.parameter(weight, {d_model}, init);
    }
  }
  m.from_events(items, next, features);

  // Padding follows a row's items, so causal attention keeps it from them.
  Tensor hidden = m.stack(layers, dropout(embedded, rate), [&](Tensor x) {
    const Tensor normed = from_stream(norm("attention_norm", x));
    auto by_head = [&](const char* name) {
      return dense(m, name, normed, {d_model}, {heads, d_kv}, init);
    };
    const Tensor q = by_head("query");
    const Tensor k = rename(by_head("key"), length, memory_length);
    const Tensor v = rename(by_head("value"), length, memory_length);
    x += write("attended",
               attention(q, k, v, length, memory_length, d_kv, {.causal = true, .dropout = rate}),
               {heads, d_kv});
    const Tensor wide = dense(m, "up", from_stream(norm("mlp_norm", x)), {d_model}, {d_ff}, init);
    return x + write("down", gelu_tanh(wide), {d_ff});
  });
  hidden = norm("final_norm", hidden);

  auto score = [&](Tensor state) {
    return where(iota(vocab) == kPadding, -INFINITY, contract(state, table, d_model));
  };
  const Tensor answers = where(next == kPadding, kNoLabel, next);
  m.minimize(cross_entropy(score(from_stream(hidden)), answers, vocab));

  // Evaluation and prediction score only what follows each row's last item.
  const Tensor last = max(where(items == kPadding, 0, iota(length)), length);
  const Tensor scores = score(gather(hidden, last, residual_length));
  const Tensor answer = gather(answers, last, length);
  m.metric("loss", cross_entropy(scores, answer, vocab));
  report_ranking(m, scores, answer, vocab, {10, 20});
  m.predict("items", top_k(scores, vocab, recommended).indices);

  m.layout(kStandardLayout);
  m.split_like(residual_length, length);
}

// MESHC_MODEL takes no name with a hyphen.
const ModelDefinition kDefinition("next-item", next_item);

}  // namespace
