// How the models that `llama` serves differ, as their configs say it.
#pragma once

#include "meshc/rotary.h"

namespace meshc {

struct LlamaFamily {
  std::string activation = "silu";
  /// Of queries, keys and values; of attention's output; and of the feed-forward products.
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool norms_queries_and_keys = false;
  /// Gemma's: norms scale by 1 + w, a block's output has a norm too, and embeddings are scaled.
  bool is_gemma = false;
  std::optional<double> attention_scale;
  /// Logits are squashed to within this, unless it is 0.
  double logit_cap = 0;

  /// How many keys a query sees in the layers that `slides` marks.
  std::optional<int64_t> window;
  std::vector<bool> slides;
  RotaryKeys rotary;
  std::optional<RotaryKeys> sliding_rotary;

  struct Experts {
    Dim experts, picks;
    /// Whether the weights of a token's picks sum to 1.
    bool normalizes;
    std::string module, gate, up, down;
  };
  std::optional<Experts> mixture;

  /// Where the config says nothing.
  std::optional<int64_t> head_depth;
  std::string width_key = "intermediate_size";
  double epsilon = 1e-6;
  bool tied = false;
};

/// By the config's `model_type`, or the setting `family`.
LlamaFamily llama_family(Model& m, const Dim& layers);

}  // namespace meshc
