#include "meshc/experts.h"

#include <algorithm>
#include <cmath>

#include "meshc/layers.h"

namespace meshc {
namespace {

int64_t capacity_of(const Routing& routing, const Dim& tokens, const Dim& experts) {
  require(routing.top_k >= 1 && routing.top_k <= experts.size,
          "a token picks " + std::to_string(routing.top_k) + " of " + std::to_string(experts.size) +
              " experts; set experts_per_token from 1 to the number of experts");
  require(routing.capacity_factor > 0, "capacity_factor must be over 0");
  const double share = static_cast<double>(routing.top_k * tokens.size) / experts.size;
  // Without the slack, 1.1 times 10 would round up to 12.
  const double room = std::ceil(routing.capacity_factor * share * (1 - 1e-12));
  return static_cast<int64_t>(std::clamp<double>(room, 1, tokens.size));
}

Shape with(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

}  // namespace

Routing routing_settings(Model& m, Where where) {
  const Routing usual;
  return {m.integer("experts_per_token", usual.top_k, "num_experts_per_tok", where),
          m.setting("capacity_factor", usual.capacity_factor, "capacity_factor", where)};
}

Mixture mixture_of_experts(Model& m, const std::string& name, Tensor x, const Dim& tokens,
                           const Dim& features, const Dim& experts, const Routing& routing,
                           Initializer initializer, const std::function<Tensor(Tensor)>& expert,
                           Where here) {
  const Caller caller(here);
  const Dim capacity{"capacity", capacity_of(routing, tokens, experts)};
  const Dim choice{"expert_choice", experts.size}, picks{"expert_pick", routing.top_k};
  const Dim slots{"expert_seat", experts.size * capacity.size};
  Shape groups = x.shape();
  std::erase_if(groups, [&](const Dim& dim) { return dim == tokens || dim == features; });

  const Tensor router = m.parameter(name + ".weight", {features, choice}, initializer);
  const Tensor scores = contract(x, router, features), probabilities = softmax(scores, choice);
  const Tensor chosen = top_k(scores, choice, picks).indices;
  // A lone pick keeps its probability, or the router would get no gradient.
  const Tensor gates = picks.size == 1 ? gather(probabilities, chosen, choice)
                                       : softmax(gather(scores, chosen, choice), picks);

  // Tokens take their slots in order, so that none depends on a later one.
  const Tensor picked = sum(cast(chosen == iota(choice), DType::i32), picks);
  const Tensor place = gather(cumsum(picked, tokens), chosen, choice) - 1;
  const Tensor slot = where(place < capacity.size, chosen * capacity.size + place, -1);
  const Tensor dispatched = gather(x, positions_where(picked != 0, tokens, capacity), tokens);

  // Where `experts` is split in place of `batch`, each change of names is an all-to-all.
  const Shape by_example = with(groups, {choice, capacity, features});
  Shape by_expert = with(groups, {experts, capacity, features});
  for (Dim& dim : by_expert) {
    if (dim.name == "batch") dim.name = "expert_batch";
  }
  const Tensor answers = expert(reshape(broadcast(dispatched, by_example), by_expert));
  const Tensor returned = reshape(broadcast(answers, by_expert), by_example);
  const Tensor own = gather(reshape(returned, with(groups, {slots, features})), slot, slots);

  const Tensor load = mean(cast(picked, DType::f32), tokens) / picks.size;
  return {.output = broadcast(sum(gates * own, picks), x.shape()),
          .imbalance = experts.size * sum(load * mean(probabilities, tokens), choice)};
}

Tensor expert_linear(Model& m, const std::string& name, Tensor x, const Dim& experts, const Dim& in,
                     const Dim& out, Initializer initializer, Where where) {
  const Caller caller(where);
  const Tensor weight = m.parameter(name + ".weight", {experts, in, out}, initializer);
  return contract(x, weight, in) + m.packed_parameter(name + ".bias", {{experts, out}}, zeros());
}

}  // namespace meshc
