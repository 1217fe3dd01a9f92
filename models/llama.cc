// Llama and its relatives, under the names and shapes of Hugging Face's models for causal language.

#include "meshc/llama.h"

#include <algorithm>
#include <cmath>

#include "llama_family.h"
#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

/// Inside the stack: whether this layer has the window.
Tensor layer_slides(Model& m, const std::vector<bool>& slides) {
  Tensor result = constant(0, {}, DType::boolean);
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    if (slides[layer]) result = result || m.layer_index() == layer;
  }
  return result;
}

}  // namespace

Llama meshc::llama(Model& m) {
  const Dim layers = m.dim("layers", 32, "num_hidden_layers");
  const LlamaFamily family = llama_family(m, layers);
  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 2048, suggestion_key("max_position_embeddings"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim vocab = m.dim("vocab", 32000, "vocab_size");
  const Dim d_model = m.dim("d_model", 4096, "hidden_size");
  const Dim d_ff = m.dim("d_ff", 11008, family.width_key);
  // Each of `heads` has one key and one value, and a `group` of queries.
  const int64_t queries = m.integer("query_heads", 32, "num_attention_heads");
  const Dim heads = m.dim("heads", queries, "num_key_value_heads");
  require(queries >= heads.size && queries % heads.size == 0, "heads must divide query_heads");
  const Dim group{"group", queries / heads.size};
  const Dim d_kv = m.dim("d_kv", family.head_depth.value_or(d_model.size / queries), "head_dim");

  const int64_t padding = m.integer("pad_token", kNoLabel, extension_key("pad_token_id"));
  const double epsilon = m.setting("norm_epsilon", family.epsilon, "rms_norm_eps");
  const double rate = m.setting("dropout", 0, training_key("attention_dropout"));
  const Initializer init =
      normal(m.setting("initializer_range", 0.02, training_key("initializer_range")));
  const bool tied = m.flag("tied", family.tied, "tie_word_embeddings");
  m.lora_targets({"q_proj", "v_proj"});
  m.layout(kStandardLayout);
  m.split_like(residual_length, length);

  auto logits = [=, &m](Tensor ids, Tensor positions) {
    const Rotation full_rotation = rotation(m, positions, d_kv, family.rotary);
    const Rotation sliding_rotation = family.sliding_rotary
                                          ? rotation(m, positions, d_kv, *family.sliding_rotary)
                                          : full_rotation;

    auto norm = [&](const std::string& name, Tensor x, const Dim& features) {
      if (!family.is_gemma) return rms_norm(m, name, x, features, epsilon);
      return x * rsqrt(mean(square(x), features) + epsilon) *
             (1 + m.parameter(name + ".weight", {features}, zeros()));
    };
    // The residual stream names its sequence apart, so that a layout can split it alone.
    auto to_stream = [&](Tensor x) { return rename(x, length, residual_length); };
    auto read = [&](const std::string& name, Tensor x) {
      return rename(norm(name, x, d_model), residual_length, length);
    };
    const std::string layer = "model.layers.{}.";
    auto linear = [&](const std::string& name, Tensor x, const Shape& in, const Shape& out,
                      bool bias) {
      return (bias ? dense : project)(m, layer + name + "_proj", x, in, out, init,
                                      Where::current());
    };

    auto attend = [&](Tensor x) {
      Tensor q = linear("self_attn.q", x, {d_model}, {heads, group, d_kv}, family.qkv_bias);
      Tensor k = linear("self_attn.k", x, {d_model}, {heads, d_kv}, family.qkv_bias);
      const Tensor v = linear("self_attn.v", x, {d_model}, {heads, d_kv}, family.qkv_bias);
      if (family.norms_queries_and_keys) {
        q = norm(layer + "self_attn.q_norm", q, d_kv);
        k = norm(layer + "self_attn.k_norm", k, d_kv);
      }
      auto by_layer = [&](Tensor sliding, Tensor full) {
        const auto count = std::ranges::count(family.slides, true);
        return count == layers.size ? sliding
               : count == 0         ? full
                                    : where(layer_slides(m, family.slides), sliding, full);
      };
      Rotation turn = full_rotation;
      if (family.sliding_rotary)
        turn = {by_layer(sliding_rotation.cosine, turn.cosine),
                by_layer(sliding_rotation.sine, turn.sine)};
      Tensor window = m.is_packed() ? positions + 1 : Tensor();
      if (family.window.value_or(length.size) < length.size) {
        const Tensor all =
            window.defined() ? window : constant(static_cast<double>(length.size), {}, DType::i32);
        window = by_layer(minimum(all, *family.window), all);
      }
      const Tensor attended = attention(
          rotate(q, turn, d_kv), rename(rotate(k, turn, d_kv), length, memory_length),
          rename(v, length, memory_length), length, memory_length, d_kv,
          {.causal = true, .dropout = rate, .scale = family.attention_scale, .window = window});
      return linear("self_attn.o", attended, {heads, group, d_kv}, {d_model}, family.output_bias);
    };

    auto feed_forward = [&](Tensor x) {
      const Tensor gate =
          activate(family.activation, linear("mlp.gate", x, {d_model}, {d_ff}, family.mlp_bias));
      const Tensor wide = gate * linear("mlp.up", x, {d_model}, {d_ff}, family.mlp_bias);
      return linear("mlp.down", wide, {d_ff}, {d_model}, family.mlp_bias);
    };

    // Tokens take another name, so that a layout can bring them all to the devices of the experts.
    auto mix_experts = [&](Tensor x, const LlamaFamily::Experts& e) {
      const Dim choice{"expert_choice", e.experts.size}, all{"expert_batch", batch.size};
      const Tensor scores = project(m, layer + e.module + ".gate", x, {d_model}, {choice}, init);
      const Tensor picks = top_k(scores, choice, e.picks).indices,
                   routes = rename(picks, batch, all);
      Tensor weights = gather(softmax(scores, choice), picks, choice);
      if (e.normalizes) weights /= sum(weights, e.picks);
      auto expert = [&](const std::string& name, Tensor y, const Dim& in, const Dim& out) {
        const Tensor matrices = m.itemized_parameter(
            layer + e.module + ".experts.{}." + name + ".weight", e.experts, {{out}, {in}}, init);
        return contract_routed(y, matrices, routes, e.experts, {in});
      };
      Shape picked = x.shape();
      picked.insert(picked.end() - 1, e.picks);
      x = rename(broadcast(x, picked), batch, all);
      const Tensor gate = activate(family.activation, expert(e.gate, x, d_model, d_ff));
      const Tensor answers = expert(e.down, gate * expert(e.up, x, d_model, d_ff), d_ff, d_model);
      return sum(weights * rename(answers, all, batch), e.picks);
    };

    const Tensor table = m.parameter("model.embed_tokens.weight", {vocab, d_model}, init);
    Tensor embedded = to_stream(gather(table, ids, vocab));
    if (padding != kNoLabel) {
      require(-vocab.size <= padding && padding < vocab.size, "pad_token must be within vocab");
      // As in PyTorch, the padding token's lookup gets no gradient, and -1 is the last token.
      const Tensor is_padding = to_stream(ids) == (padding + vocab.size) % vocab.size;
      embedded = where(is_padding, stop_gradient(embedded), embedded);
    }
    if (family.is_gemma) embedded *= std::sqrt(d_model.size);

    const Tensor last = m.stack(layers, embedded, [&](Tensor x) {
      auto write = [&](const std::string& name, Tensor y) {
        return family.is_gemma ? norm(layer + name, to_stream(y), d_model) : to_stream(y);
      };
      x += write("post_attention_layernorm", attend(read(layer + "input_layernorm", x)));
      const Tensor h =
          read(layer + (family.is_gemma ? "pre_feedforward" : "post_attention") + "_layernorm", x);
      return x + write("post_feedforward_layernorm",
                       family.mixture ? mix_experts(h, *family.mixture) : feed_forward(h));
    });

    if (tied) m.tied_name(table, "lm_head.weight", "build with --set tied=false");
    const Tensor head = tied ? table : m.parameter("lm_head.weight", {vocab, d_model}, init);
    const Tensor scores = contract(read("model.norm", last), head, d_model);
    return family.logit_cap > 0 ? family.logit_cap * tanh(scores / family.logit_cap) : scores;
  };
  return {batch, length, vocab, logits};
}

MESHC_MODEL(llama, Model& m) {
  const auto [batch, length, vocab, logits_of] = llama(m);
  const Tensor ids = m.input("input_ids", {batch, length}, vocab);
  const Tensor labels = m.labels("labels", {batch, length}, vocab, ids);
  m.from_documents(ids, labels);
  const Tensor positions = m.positions(ids);
  const Tensor logits = logits_of(ids, positions);
  const Tensor answers = next_labels(m, labels, positions, length);
  m.minimize(regularized_cross_entropy(m, logits, answers, vocab));

  const Tensor guesses = argmax(logits, vocab);
  report_accuracy(m, "accuracy", guesses, answers);
  m.predict("next_ids", guesses);
}
