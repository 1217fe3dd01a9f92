// A mixture of experts: each token goes through the few that a learned router picks for it.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

struct Routing {
  /// How many experts a token picks.
  int64_t top_k = 2;
  /// An expert takes at most this many times its even share of an example's picks.
  double capacity_factor = 1.25;
};

/// From the settings `experts_per_token` and `capacity_factor`.
Routing routing_settings(Model& m, Where where = Where::current());

struct Mixture {
  Tensor output;
  /// A loss for each example, which is 1 if its tokens spread evenly over the experts.
  Tensor imbalance;
};

/// Routes each example's `tokens` by their `features`, with the parameter `name`.weight.
///
/// `expert` gets `x` with `batch` renamed to `expert_batch`, and with `experts` and `capacity` in
/// place of `tokens`. It returns that shape. An expert that is full drops the later tokens, which
/// get zeros from it.
Mixture mixture_of_experts(Model& m, const std::string& name, Tensor x, const Dim& tokens,
                           const Dim& features, const Dim& experts, const Routing& routing,
                           Initializer initializer, const std::function<Tensor(Tensor)>& expert,
                           Where where = Where::current());

/// x W + b with a W and a b for each of `experts`. Files hold W as [experts, in, out], and b as a
/// vector, so that it is not decayed.
Tensor expert_linear(Model& m, const std::string& name, Tensor x, const Dim& experts, const Dim& in,
                     const Dim& out, Initializer initializer, Where where = Where::current());

}  // namespace meshc
