// T5 and T5 v1.1, under the names and shapes of Hugging Face's T5ForConditionalGeneration.

#include <cmath>

#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

/// One sequence, under the names that let a layout split its queries, keys or residual stream
/// alone.
struct Sequence {
  Dim length;
  Dim memory{"memory_length", length.size}, residual{"residual_length", length.size};
};

/// An activation, alone or gated. For historical reasons, "gated-gelu" has the approximate GELU.
std::vector<std::string> feed_forward_forms() {
  std::vector<std::string> forms = activation_names("relu");
  forms.insert(forms.end(), {"gated-relu", "gated-silu|gated-swish",
                             "gated-gelu|gated-gelu_new|gated-gelu_fast|gated-gelu_pytorch_tanh"});
  return forms;
}

/// The settings, and the layers that both stacks are made of.
struct T5 {
  Model& m;
  Dim vocab = m.dim("vocab", 32128, "vocab_size");
  Dim d_model = m.dim("d_model", 512, "d_model");
  Dim heads = m.dim("heads", 8, "num_heads");
  Dim d_kv = m.dim("d_kv", 64, "d_kv");
  Dim d_ff = m.dim("d_ff", 2048, "d_ff");
  Dim buckets = m.dim("buckets", 32, "relative_attention_num_buckets");
  int64_t max_distance = m.dim("max_distance", 128, "relative_attention_max_distance").size;
  double rate = m.setting("dropout", 0.1, training_key("dropout_rate"));
  double epsilon = m.setting("norm_epsilon", 1e-6, "layer_norm_epsilon");
  double factor = m.setting("initializer_factor", 1, training_key("initializer_factor"));
  std::string form = m.choice("feed_forward", feed_forward_forms(), "feed_forward_proj");
  bool gated = form.starts_with("gated-");
  std::string activation = m.choice(
      "activation",
      activation_names(form == "gated-gelu" ? "gelu_new" : form.substr(form.find('-') + 1)),
      "dense_act_fn");

  Initializer for_inputs(int64_t count) const { return normal(factor / std::sqrt(count)); }

  Tensor embed(Tensor table, Tensor ids, const Sequence& s) const {
    return dropout(rename(gather(table, ids, vocab), s.length, s.residual), rate);
  }

  Tensor read(const std::string& name, Tensor x, const Sequence& s) const {
    return rename(rms_norm(m, name, x, d_model, epsilon), s.residual, s.length);
  }

  Tensor write(const std::string& name, Tensor y, const Shape& in, const Sequence& s) const {
    int64_t inputs = 1;
    for (const Dim& dim : in) inputs *= dim.size;
    return dropout(
        rename(project(m, name, y, in, {d_model}, for_inputs(inputs)), s.length, s.residual), rate);
  }

  /// All layers of a stack share the table of its first.
  Tensor position_bias(const std::string& stack, const Sequence& s, bool causal) const {
    const Tensor table =
        m.parameter(stack + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight",
                    {buckets, heads}, for_inputs(d_model.size));
    return relative_position_bias(table, buckets, max_distance, s.length, s.memory, causal);
  }

  Tensor attend(const std::string& name, Tensor x, const Sequence& own, Tensor source,
                const Sequence& theirs, AttentionOptions options) const {
    auto memory = [&](const char* part) {
      const Tensor y =
          project(m, name + part, source, {d_model}, {heads, d_kv}, for_inputs(d_model.size));
      return rename(y, theirs.length, theirs.memory);
    };
    const Tensor q =
        project(m, name + ".q", x, {d_model}, {heads, d_kv}, for_inputs(d_model.size * d_kv.size));
    const Tensor k = memory(".k"), v = memory(".v");
    options.dropout = rate;
    options.scale = 1;
    return write(name + ".o", attention(q, k, v, own.length, theirs.memory, d_kv, options),
                 {heads, d_kv}, own);
  }

  Tensor self_attend(const std::string& layer, Tensor x, const Sequence& s,
                     const AttentionOptions& options) const {
    const Tensor normed = read(layer + ".layer_norm", x, s);
    return attend(layer + ".SelfAttention", normed, s, normed, s, options);
  }

  Tensor feed_forward(const std::string& layer, Tensor x, const Sequence& s) const {
    const Tensor normed = read(layer + ".layer_norm", x, s);
    auto widened = [&](const char* part) {
      return project(m, layer + ".DenseReluDense." + part, normed, {d_model}, {d_ff},
                     for_inputs(d_model.size));
    };
    Tensor wide = activate(activation, widened(gated ? "wi_0" : "wi"));
    if (gated) wide *= widened("wi_1");
    return write(layer + ".DenseReluDense.wo", dropout(wide, rate), {d_ff}, s);
  }
};

}  // namespace

MESHC_MODEL(t5, Model& m) {
  m.require_config("model_type", "t5");
  m.require_config("is_encoder_decoder", true);
  refuse_config_keys(m, {"hidden_size", "num_hidden_layers", "num_attention_heads", "num_blocks",
                         "n_embd", "n_layer"});
  const T5 t5{m};
  m.require_config("is_gated_act", t5.gated);
  const Dim outer_batch = m.dim("outer_batch", 1), batch = m.dim("batch", 8);
  const Sequence source{m.dim("length", 512)}, target{m.dim("target_length", 128)};
  const Dim encoder_layers = m.dim("layers", 6, "num_layers");
  const Dim decoder_layers = m.dim("layers", encoder_layers.size, "num_decoder_layers");
  const int64_t start = m.integer("start_token", 0, "decoder_start_token_id");
  const int64_t padding = m.integer("pad_token", 0, training_key("pad_token_id"));
  const bool called_tied = m.flag("tied", true, "tie_word_embeddings");
  const bool scaled = m.flag("scale_outputs", called_tied, "scale_decoder_outputs");
  // Recent configs call every head tied, and mark a separate one by not scaling.
  const bool tied = called_tied && (scaled || m.is_set("tied"));

  const Tensor ids = m.input("input_ids", {outer_batch, batch, source.length}, t5.vocab);
  const Tensor mask =
      m.input("attention_mask", {outer_batch, batch, source.length}, {"mask_values", 2});
  const Tensor labels = m.labels("labels", {outer_batch, batch, target.length}, t5.vocab);
  m.pad_rows(ids, padding);
  m.from_corrupted_spans({.tokens = ids, .mask = mask, .labels = labels});
  const Tensor visible = rename(mask != 0, source.length, source.memory);
  const Tensor shared = m.parameter("shared.weight", {t5.vocab, t5.d_model}, normal(t5.factor));

  const Tensor encoder_bias = t5.position_bias("encoder", source, false);
  Tensor encoded = m.stack(encoder_layers, t5.embed(shared, ids, source), [&](Tensor x) {
    const std::string h = "encoder.block.{}.layer.";
    x += t5.self_attend(h + "0", x, source, {.mask = visible, .bias = encoder_bias});
    return x + t5.feed_forward(h + "1", x, source);
  });
  encoded = dropout(t5.read("encoder.final_layer_norm", encoded, source), t5.rate);

  const Tensor previous =
      shift(where(labels == kNoLabel, padding, labels), target.length, 1, start);
  const Tensor decoder_bias = t5.position_bias("decoder", target, true);
  Tensor decoded = m.stack(decoder_layers, t5.embed(shared, previous, target), [&](Tensor x) {
    const std::string h = "decoder.block.{}.layer.";
    x += t5.self_attend(h + "0", x, target, {.causal = true, .bias = decoder_bias});
    x += t5.attend(h + "1.EncDecAttention", t5.read(h + "1.layer_norm", x, target), target, encoded,
                   source, {.mask = visible});
    return x + t5.feed_forward(h + "2", x, target);
  });
  decoded = dropout(t5.read("decoder.final_layer_norm", decoded, target), t5.rate);

  if (scaled) decoded *= 1 / std::sqrt(t5.d_model.size);
  const Tensor head =
      tied ? shared : m.parameter("lm_head.weight", {t5.vocab, t5.d_model}, normal(t5.factor));
  const Tensor logits = contract(decoded, head, t5.d_model);
  m.minimize(regularized_cross_entropy(m, logits, labels, t5.vocab));

  const Tensor guesses = argmax(logits, t5.vocab);
  report_accuracy(m, "accuracy", guesses, labels);
  m.predict("target_ids", where(labels == kNoLabel, kNoLabel, guesses));
  m.generate({.tokens = previous, .logits = logits, .source = ids, .start = start});

  for (const char* name : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}) {
    m.tied_name(shared, name, "an embedding for each stack is not implemented");
  }
  if (tied) {
    m.tied_name(shared, "lm_head.weight",
                "to turn the setting `tied` off, give config.json \"tie_word_embeddings\": false, "
                "with \"scale_decoder_outputs\": true if it scales, and rebuild with --config");
  }
  m.lora_targets({"q", "v"});
  m.layout(kStandardLayout);
  m.split_like(source.residual, source.length);
}
