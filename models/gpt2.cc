// GPT-2, under the names and shapes of Hugging Face's GPT2LMHeadModel.

#include <cmath>

#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

void refuse_other_mathematics(Model& m) {
  m.require_config("model_type", "gpt2");
  m.require_config("scale_attn_weights", true);
  m.require_config("scale_attn_by_inverse_layer_idx", false);
  m.require_config("add_cross_attention", false);
  m.require_config("tie_word_embeddings", true);
  refuse_config_keys(m, {"attention_types", "n_vocab", "d_model", "num_blocks", "hidden_size",
                         "num_hidden_layers", "num_attention_heads", "max_position_embeddings"});
}

}  // namespace

MESHC_MODEL(gpt2, Model& m) {
  refuse_other_mathematics(m);
  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 1024, suggestion_key("n_positions"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim positions = table_positions(m, length, "n_positions");
  const Dim layers = m.dim("layers", 12, "n_layer");
  const Dim vocab = m.dim("vocab", 50257, "vocab_size");
  const Dim d_model = m.dim("d_model", 768, "n_embd");
  const Dim heads = m.dim("heads", 12, "n_head");
  const Dim d_kv = head_depth(m, d_model, heads);
  const Dim d_ff = m.dim("d_ff", 4 * d_model.size, "n_inner");
  const Dim experts = m.dim("experts", 1, extension_key("num_experts"));
  const Dim qkv{"qkv", 3};

  const double embedding_dropout = m.setting("dropout", 0.1, training_key("embd_pdrop"));
  const double attention_dropout = m.setting("dropout", 0.1, training_key("attn_pdrop"));
  const double residual_dropout = m.setting("dropout", 0.1, training_key("resid_pdrop"));
  const double epsilon = m.setting("norm_epsilon", 1e-5, "layer_norm_epsilon");
  const double deviation = m.setting("initializer_range", 0.02, training_key("initializer_range"));
  const std::string activation =
      m.choice("activation", activation_names("gelu_new"), "activation_function");
  const Initializer init = normal(deviation);
  const Initializer residual_init = normal(deviation / std::sqrt(2 * layers.size));

  const Tensor ids = m.input("input_ids", {batch, length}, vocab);
  const Tensor labels = m.labels("labels", {batch, length}, vocab, ids);
  m.from_documents(ids, labels);
  const Tensor places = m.positions(ids);
  const Tensor window = m.is_packed() ? places + 1 : Tensor();
  const Tensor wte = m.parameter("transformer.wte.weight", {vocab, d_model}, init);
  const Tensor wpe = m.parameter("transformer.wpe.weight", {positions, d_model}, init);

  // The residual stream names its sequence apart, so that a layout can split it alone.
  auto read = [&](const std::string& name, Tensor x) {
    return rename(layer_norm(m, name, x, d_model, epsilon), residual_length, length);
  };
  auto write = [&](const std::string& name, Tensor y, const Shape& in) {
    const Tensor weight = m.packed_parameter(name + ".weight", {in, {d_model}}, residual_init);
    const Tensor bias = m.parameter(name + ".bias", {d_model}, zeros());
    return dropout(rename(contract(y, weight, in), length, residual_length) + bias,
                   residual_dropout);
  };

  Tensor embedded = rename(gather(wte, ids, vocab), length, residual_length);
  embedded = dropout(embedded + gather(wpe,
                                       m.is_packed() ? rename(places, length, residual_length)
                                                     : iota(residual_length),
                                       positions),
                     embedding_dropout);

  const std::string h = "transformer.h.{}.";
  auto attend = [&](Tensor x) {
    const Tensor projected =
        linear(m, h + "attn.c_attn", read(h + "ln_1", x), {d_model}, {qkv, heads, d_kv}, init);
    const Tensor q = slice_at(projected, qkv, 0);
    const Tensor k = rename(slice_at(projected, qkv, 1), length, memory_length);
    const Tensor v = rename(slice_at(projected, qkv, 2), length, memory_length);
    const Tensor attended =
        attention(q, k, v, length, memory_length, d_kv,
                  {.causal = true, .dropout = attention_dropout, .window = window});
    return x + write(h + "attn.c_proj", attended, {heads, d_kv});
  };
  auto dense_block = [&](Tensor x) {
    x = attend(x);
    const Tensor wide = linear(m, h + "mlp.c_fc", read(h + "ln_2", x), {d_model}, {d_ff}, init);
    return x + write(h + "mlp.c_proj", activate(activation, wide), {d_ff});
  };
  auto expert = [&](Tensor x) {
    const Tensor wide = expert_linear(m, h + "mlp.experts.c_fc", x, experts, d_model, d_ff, init);
    return expert_linear(m, h + "mlp.experts.c_proj", activate(activation, wide), experts, d_ff,
                         d_model, residual_init);
  };
  // It carries the stream, and each example's imbalance so far.
  auto sparse_block = [&](const std::vector<Tensor>& carried) {
    const Tensor x = attend(carried[0]);
    const auto [y, imbalance] =
        mixture_of_experts(m, h + "mlp.router", read(h + "ln_2", x), length, d_model, experts,
                           routing_settings(m), init, expert);
    return std::vector{x + dropout(rename(y, length, residual_length), residual_dropout),
                       carried[1] + imbalance};
  };
  const bool sparse = experts.size > 1;
  require(!sparse || !m.is_packed(),
          "packed documents would compete for the experts' capacity; drop --pack");
  const std::vector<Tensor> last =
      sparse ? m.stack(layers, {embedded, constant(0, {batch})}, sparse_block)
             : std::vector{m.stack(layers, embedded, dense_block)};

  const Tensor logits = contract(read("transformer.ln_f", last[0]), wte, d_model);
  const Tensor answers = next_labels(m, labels, places, length);
  const Tensor loss = regularized_cross_entropy(m, logits, answers, vocab);
  const ConfigKey balance_key = training_key("router_aux_loss_coef");
  m.minimize(sparse ? loss + m.setting("balance_weight", 0.01, balance_key) * mean(last[1]) : loss);

  const Tensor guesses = argmax(logits, vocab);
  m.metric("loss", loss);
  report_accuracy(m, "accuracy", guesses, answers);
  m.predict("next_ids", guesses);

  m.tied_name(wte, "lm_head.weight", kAlwaysTied);
  m.optional_name_prefix("transformer.");
  m.lora_targets({"c_attn"});
  m.layout(kStandardLayout);
  m.split_like(residual_length, length);
}
