// Llama, under the names and shapes of Hugging Face's LlamaForCausalLM.

#include <meshc/layers.h>
#include <meshc/metrics.h>

#include <cmath>
#include <numbers>

using namespace meshc;

namespace {

/// The radians by which each feature turns from one position to the next.
Tensor frequencies(Model& m, const Dim& depth) {
  auto key = [](const std::string& name) {
    return "rope_parameters." + name + "|rope_scaling." + name;
  };
  const int64_t half = depth.size / 2;
  const double theta = m.setting("rope_theta", 10000, "rope_theta|rope_parameters.rope_theta");
  const Tensor plain = exp(cast(iota(depth) % half, DType::f32) * (-std::log(theta) / half));
  const std::string type =
      m.choice("rope_type", {"default", "llama3"}, key("rope_type") + "|rope_scaling.type");
  if (type == "default") return plain;

  // Llama 3.1 slows the features that turn only a few times in the context that it first learned.
  const int64_t context = m.integer("rope_context", 8192, key("original_max_position_embeddings"));
  const double factor = m.setting("rope_factor", 8, key("factor"));
  const double few = m.setting("rope_few_turns", 1, key("low_freq_factor"));
  const double many = m.setting("rope_many_turns", 4, key("high_freq_factor"));
  require(factor > 0, "rope_factor must be positive");
  require(few < many, "rope_few_turns must be less than rope_many_turns");
  const Tensor turns = plain * (static_cast<double>(context) / (2 * std::numbers::pi));
  const Tensor kept = minimum(maximum((turns - few) / (many - few), 0), 1);
  return plain * (kept + (1 - kept) / factor);
}

/// Turns each pair of features, half the depth apart.
Tensor rotate(Tensor x, Tensor angle, const Dim& depth) {
  const int64_t half = depth.size / 2;
  const Tensor partner = roll(x, depth, half);
  return x * cos(angle) + where(iota(depth) < half, -partner, partner) * sin(angle);
}

}  // namespace

MESHC_MODEL(llama, Model& m) {
  m.require_config("model_type", "llama");
  m.choice("activation", {"silu|swish"}, "hidden_act");
  m.require_config("attention_bias", false);
  m.require_config("mlp_bias", false);

  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 2048, suggestion_key("max_position_embeddings"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim layers = m.dim("layers", 32, "num_hidden_layers");
  const Dim vocab = m.dim("vocab", 32000, "vocab_size");
  const Dim d_model = m.dim("d_model", 4096, "hidden_size");
  const Dim d_ff = m.dim("d_ff", 11008, "intermediate_size");
  // Each of `heads` has one key and one value, and a `group` of queries.
  const int64_t queries = m.integer("query_heads", 32, "num_attention_heads");
  const Dim heads = m.dim("heads", queries, "num_key_value_heads");
  require(queries >= heads.size && queries % heads.size == 0, "heads must divide query_heads");
  const Dim group{"group", queries / heads.size};
  const Dim d_kv = m.dim("d_kv", d_model.size / queries, "head_dim");
  require(d_kv.size % 2 == 0, "rotary positions need an even d_kv");

  const int64_t padding = m.integer("pad_token", kNoLabel, extension_key("pad_token_id"));
  const double epsilon = m.setting("norm_epsilon", 1e-6, "rms_norm_eps");
  const double rate = m.setting("dropout", 0, training_key("attention_dropout"));
  const Initializer init =
      normal(m.setting("initializer_range", 0.02, training_key("initializer_range")));

  const Tensor ids = m.input("input_ids", {batch, length}, vocab);
  const Tensor labels = m.labels("labels", {batch, length}, vocab, ids);
  m.from_documents(ids, labels);
  const Tensor table = m.parameter("model.embed_tokens.weight", {vocab, d_model}, init);
  // The residual stream names its sequence apart, so that a layout can split it alone.
  auto to_stream = [&](Tensor x) { return rename(x, length, residual_length); };
  auto read = [&](const std::string& name, Tensor x) {
    return rename(rms_norm(m, name, x, d_model, epsilon), residual_length, length);
  };
  Tensor embedded = to_stream(gather(table, ids, vocab));
  if (padding != kNoLabel) {
    require(-vocab.size <= padding && padding < vocab.size, "pad_token must be within vocab");
    // As in PyTorch, the padding token's lookup gets no gradient, and -1 is the last token.
    const Tensor is_padding = to_stream(ids) == (padding + vocab.size) % vocab.size;
    embedded = where(is_padding, stop_gradient(embedded), embedded);
  }
  const Tensor angle = cast(iota(length), DType::f32) * frequencies(m, d_kv);

  const std::string layer = "model.layers.{}.";
  auto linear = [&](const std::string& name, Tensor x, const Shape& in, const Shape& out) {
    return project(m, layer + name + "_proj", x, in, out, init);
  };
  const Tensor last = m.stack(layers, embedded, [&](Tensor x) {
    Tensor h = read(layer + "input_layernorm", x);
    const Tensor q = linear("self_attn.q", h, {d_model}, {heads, group, d_kv});
    const Tensor k = linear("self_attn.k", h, {d_model}, {heads, d_kv});
    const Tensor v = linear("self_attn.v", h, {d_model}, {heads, d_kv});
    const Tensor attended =
        attention(rotate(q, angle, d_kv), rename(rotate(k, angle, d_kv), length, memory_length),
                  rename(v, length, memory_length), length, memory_length, d_kv,
                  {.causal = true, .dropout = rate});
    x += to_stream(linear("self_attn.o", attended, {heads, group, d_kv}, {d_model}));

    h = read(layer + "post_attention_layernorm", x);
    const Tensor gate = silu(linear("mlp.gate", h, {d_model}, {d_ff}));
    const Tensor wide = gate * linear("mlp.up", h, {d_model}, {d_ff});
    return x + to_stream(linear("mlp.down", wide, {d_ff}, {d_model}));
  });

  const bool tied = m.flag("tied", false, "tie_word_embeddings");
  if (tied) m.tied_name(table, "lm_head.weight", "build with --set tied=false");
  const Tensor head = tied ? table : m.parameter("lm_head.weight", {vocab, d_model}, init);
  const Tensor logits = contract(read("model.norm", last), head, d_model);
  const Tensor answers = shift(labels, length, -1, kNoLabel);
  m.minimize(cross_entropy(logits, answers, vocab));

  const Tensor guesses = argmax(logits, vocab);
  report_accuracy(m, "accuracy", guesses, answers);
  m.predict("next_ids", guesses);

  m.layout("batch:batch,heads:model,d_ff:model,vocab:model");
  m.split_like(residual_length, length);
}
