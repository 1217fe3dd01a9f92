// Next-item recommendation: a transformer over a session's items, as in Transformers4Rec.

#include <algorithm>
#include <cmath>

#include "meshc/layers.h"
#include "meshc/metrics.h"
#include "meshc/recommenders.h"

using namespace meshc;

namespace {

constexpr int kPadding = 0;

/// Takes the column that a schema tags as the item out of `features`.
Feature take_item(Model& m, std::vector<Feature>& features) {
  auto is_item = [&](const Feature& feature) { return m.has_tag(feature, "item_id"); };
  auto is_in_schema = [&](const Feature& feature) {
    return m.has_tag(feature, "categorical") || m.has_tag(feature, "continuous");
  };
  const auto found = std::ranges::find_if(features, is_item);
  if (found == features.end()) {
    require(std::ranges::none_of(features, is_in_schema),
            "the schema tags no column as item_id; add that tag to the list of items");
    return {"item_id", 65536};
  }
  const Feature item = std::move(*found);
  features.erase(found);
  for (const Feature& other : features) {
    require(!is_item(other), "the schema tags both '" + item.name + "' and '" + other.name +
                                 "' as item_id; drop one with --feature NAME:none");
  }
  require(m.has_tag(item, "list"),
          "the schema has one '" + item.name +
              "' in a row, but next-item needs a session in each; group the events "
              "into lists, as NVTabular's Groupby does, and give that data's schema");
  require(item.size.has_value(), "the items '" + item.name + "' are ids, not floats");
  return item;
}

/// None if the softmax is the full one.
std::optional<Negatives> negatives_of(Model& m) {
  const int64_t count = m.integer("negatives", 0, training_key(""));
  const bool is_uniform =
      m.choice("sampler", {"log_uniform", "uniform"}, training_key("")) == "uniform";
  require(count >= 0, "negatives must be 0, for the full softmax, or more");
  require(count > 0 || !m.is_set("sampler"), "sampler needs negatives, as in negatives=1024");
  if (count == 0) return std::nullopt;
  return Negatives{{"negatives", count},
                   is_uniform ? Negatives::Sampler::uniform : Negatives::Sampler::log_uniform,
                   kPadding + 1};
}

void next_item(Model& m) {
  m.require_config("model_type", "next-item");
  std::vector<Feature> columns = m.features();
  const Feature item = take_item(m, columns);
  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 32, suggestion_key("positions"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim positions = table_positions(m, length, "positions");
  const Dim layers = m.dim("layers", 2, "layers");
  const Dim vocab = m.dim("vocab", *item.size, "items");
  const Dim d_model = m.dim("d_model", 128, "width");
  const Dim heads = m.dim("heads", 8, "heads");
  const Dim d_kv = head_depth(m, d_model, heads);
  const Dim d_ff = m.dim("d_ff", 4 * d_model.size, "feed_forward_width");
  require(vocab.size > 1, "vocab counts the padding id 0, so it must be at least 2");
  const Dim recommended = m.dim("recommended", std::min<int64_t>(20, vocab.size - 1));
  require(recommended.size < vocab.size, "recommended is over the number of items; lower it");
  const double rate = m.setting("dropout", 0.1, training_key("dropout"));
  const bool is_masked =
      m.choice("objective", {"causal", "masked"}, extension_key("objective")) == "masked";
  const double mask_rate = m.setting("mask_rate", 0.15, training_key(""));
  require(is_masked || !m.is_set("mask_rate"), "mask_rate needs objective=masked");
  const std::optional<Negatives> negatives = negatives_of(m);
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

  Tensor items = m.input(item.name, {batch, length}, vocab);
  const Tensor next = m.labels("next_item_id", {batch, length}, vocab);
  std::vector<Tensor> features;
  features.reserve(columns.size());
  for (const Feature& column : columns) {
    features.push_back(column.size
                           ? m.input(column.name, {batch, length}, {"categories", *column.size})
                           : m.input(column.name, {batch, length}));
  }
  m.from_events(items, next, features);

  // Each position is scored against its answer, and `last` is the one that recommends. Padding
  // follows a row's items, so causal attention keeps it from them.
  Tensor answers = where(next == kPadding, kNoLabel, next);
  Tensor last = max(where(items == kPadding, 0, iota(length)), length);
  AttentionOptions attending{.causal = !is_masked, .dropout = rate};
  if (is_masked) {
    const MaskedItems masked = mask_items(items, next, features, length, mask_rate);
    items = masked.items;
    features = masked.features;
    answers = masked.labels;
    last = masked.last;
    attending.mask = rename(masked.is_event, length, memory_length);
  }

  const Tensor table = m.parameter("items.weight", {vocab, d_model}, init);
  Tensor embedded = to_stream(gather(table, items, vocab));
  embedded += gather(m.parameter("positions.weight", {positions, d_model}, init),
                     iota(residual_length), positions);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string weight = "features." + columns[i].name + ".weight";
    const Tensor x = to_stream(features[i]);
    if (const std::optional<int64_t> size = columns[i].size) {
      const Dim categories{"categories", *size};
      embedded += gather(m.parameter(weight, {categories, d_model}, init), x, categories);
    } else {
      // The logarithm keeps a price or a time from drowning the item.
      embedded += sign(x) * log1p(abs(x)) * m.parameter(weight, {d_model}, init);
    }
  }

  Tensor hidden = m.stack(layers, dropout(embedded, rate), [&](Tensor x) {
    const Tensor normed = from_stream(norm("attention_norm", x));
    auto by_head = [&](const char* name) {
      return dense(m, name, normed, {d_model}, {heads, d_kv}, init);
    };
    const Tensor q = by_head("query");
    const Tensor k = rename(by_head("key"), length, memory_length);
    const Tensor v = rename(by_head("value"), length, memory_length);
    x += write("attended", attention(q, k, v, length, memory_length, d_kv, attending),
               {heads, d_kv});
    const Tensor wide = dense(m, "up", from_stream(norm("mlp_norm", x)), {d_model}, {d_ff}, init);
    return x + write("down", gelu_tanh(wide), {d_ff});
  });
  hidden = norm("final_norm", hidden);

  auto score = [&](Tensor state) {
    return where(iota(vocab) == kPadding, -INFINITY, contract(state, table, d_model));
  };
  const Tensor states = from_stream(hidden);
  m.minimize(negatives ? sampled_cross_entropy(states, table, answers, vocab, *negatives)
                       : cross_entropy(score(states), answers, vocab));

  // Evaluation and prediction rank the whole catalogue, for what follows each row's last item.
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
