#include "llama_family.h"

#include <cmath>

#include "meshc/layers.h"

namespace meshc {
namespace {

/// The config's `layer_types`, or else what `usually_slides` says of each layer.
void read_layer_types(Model& m, const Dim& layers,
                      const std::function<bool(int64_t)>& usually_slides, LlamaFamily& f) {
  const std::string sliding = "sliding_attention", full = "full_attention";
  std::vector<std::string> types = m.config_list("layer_types");
  require(types.empty() || std::ssize(types) >= layers.size,
          "layer_types lists fewer layers than the model has");
  for (int64_t i = std::ssize(types); i < layers.size; ++i)
    types.push_back(usually_slides(i) ? sliding : full);
  types.resize(layers.size);
  for (int64_t i = 0; i < layers.size; ++i) {
    require(types[i] == sliding || types[i] == full,
            "the layer_types entry " + types[i] + " is not implemented");
    f.slides[i] = types[i] == sliding;
    require(f.window || !f.slides[i],
            "layer_types has " + sliding + ", but there is no sliding_window");
  }
  m.save_config_list("layer_types", types);
}

void read_attention_bias(Model& m, LlamaFamily& f) {
  f.qkv_bias = f.output_bias = m.flag("attention_bias", false, "attention_bias");
}

/// Gives the experts, and the dimension that counts a token's picks.
std::pair<Dim, Dim> read_experts(Model& m, int64_t usual_experts, int64_t usual_picks) {
  const Dim experts = m.dim("experts", usual_experts, "num_experts|num_local_experts");
  const Dim picks{"expert_pick",
                  m.integer("experts_per_token", usual_picks, "num_experts_per_tok")};
  require(picks.size >= 1 && picks.size <= experts.size,
          "set experts_per_token from 1 to the number of experts");
  // It would add a term for the experts' balance to the loss.
  m.require_config("output_router_logits", false);
  return {experts, picks};
}

void read_qwen_window(Model& m, LlamaFamily& f) {
  if (m.flag("sliding", false, "use_sliding_window"))
    f.window = m.limit("window", 4096, "sliding_window");
}

void read_dense_qwen_layers(Model& m, const Dim& layers, LlamaFamily& f) {
  read_qwen_window(m, f);
  const int64_t first =
      f.window ? m.integer("first_sliding_layer", 28, "max_window_layers") : layers.size;
  read_layer_types(m, layers, [&](int64_t layer) { return layer >= first; }, f);
}

void read_mixtral(Model& m, LlamaFamily& f) {
  f.window = m.limit("window", std::nullopt, "sliding_window");
  f.rotary.theta = 1e6;
  f.epsilon = 1e-5;
  require(m.setting("router_jitter", 0, training_key("router_jitter_noise")) == 0,
          "router_jitter_noise is not implemented");
  const auto [experts, picks] = read_experts(m, 8, 2);
  f.mixture = {experts, picks, true, "block_sparse_moe", "w1", "w3", "w2"};
}

void read_qwen3_moe(Model& m, LlamaFamily& f) {
  read_attention_bias(m, f);
  read_qwen_window(m, f);
  f.norms_queries_and_keys = true;
  f.width_key = "moe_intermediate_size";
  require(m.integer("sparse_step", 1, "decoder_sparse_step") == 1,
          "a decoder_sparse_step other than 1 is not implemented");
  require(m.config_list("mlp_only_layers").empty(), "mlp_only_layers is not implemented");
  const auto [experts, picks] = read_experts(m, 128, 8);
  f.mixture = {experts,    picks,       m.flag("normalize_picks", false, "norm_topk_prob"),
               "mlp",      "gate_proj", "up_proj",
               "down_proj"};
}

void read_gemma3(Model& m, const Dim& layers, LlamaFamily& f) {
  m.require_config("attn_logit_softcapping", nullptr);
  m.require_config("use_bidirectional_attention", false);
  read_attention_bias(m, f);
  f.activation = m.choice("activation", activation_names("gelu_pytorch_tanh"), "hidden_activation");
  f.is_gemma = f.norms_queries_and_keys = f.tied = true;
  f.head_depth = 256;
  const int64_t scalar = m.integer("query_scalar", 256, "query_pre_attn_scalar");
  f.logit_cap = m.setting("logit_cap", 0, extension_key("final_logit_softcapping"));
  const int64_t period =
      m.integer("full_layer_period", 6, suggestion_key("sliding_window_pattern"));
  require(scalar > 0 && period > 0 && f.logit_cap >= 0,
          "query_scalar, full_layer_period and logit_cap must be positive");
  f.attention_scale = 1 / std::sqrt(scalar);
  f.window = m.limit("window", 4096, "sliding_window");
  read_layer_types(m, layers, [&](int64_t layer) { return (layer + 1) % period != 0; }, f);
  f.rotary = {"rope", {"rope_parameters.full_attention", "rope_scaling"}, "rope_theta", 1e6};
  f.sliding_rotary = {
      "sliding_rope", {"rope_parameters.sliding_attention"}, "rope_local_base_freq", 1e4};
}

}  // namespace

LlamaFamily llama_family(Model& m, const Dim& layers) {
  const std::string family = m.choice(
      "family", {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text"},
      "model_type");
  LlamaFamily f;
  require(layers.size <= 4096, "a stack has at most 4096 layers");
  f.slides.assign(layers.size, true);
  if (family == "gemma3_text") {
    read_gemma3(m, layers, f);
    return f;
  }
  f.activation = m.choice("activation", activation_names("silu"), "hidden_act");
  if (family == "llama") {
    read_attention_bias(m, f);
    f.mlp_bias = m.flag("mlp_bias", false, "mlp_bias");
  } else if (family == "mistral") {
    f.window = m.limit("window", 4096, "sliding_window");
    if (!m.config_list("layer_types").empty())
      read_layer_types(m, layers, [](int64_t) { return true; }, f);
  } else if (family == "mixtral") {
    read_mixtral(m, f);
  } else if (family == "qwen2") {
    f.qkv_bias = true;
    read_dense_qwen_layers(m, layers, f);
  } else if (family == "qwen3") {
    f.norms_queries_and_keys = true;
    f.head_depth = 128;
    read_attention_bias(m, f);
    read_dense_qwen_layers(m, layers, f);
  } else {
    read_qwen3_moe(m, f);
  }
  return f;
}

}  // namespace meshc
