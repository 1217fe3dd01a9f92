// Norms. They are written out, and a later pass finds those that have a layer.

#include <cfloat>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

Term scaled_to_unit(const Term& x, const Letters& over, double epsilon) {
  return x * pointwise("rsqrt", {reduce("mean", pointwise("square", {x}), over) + epsilon});
}

Term standardized(const Term& x, const Letters& over, double epsilon) {
  return scaled_to_unit(x - reduce("mean", x, over), over, epsilon);
}

Array with_gain_and_bias(const Invocation& call, Array x, const Letters& over) {
  if (call.has("weight")) x.term = x.term * call.array("weight").at(over);
  if (call.has("bias")) x.term = x.term + call.array("bias").at(over);
  return x;
}

Letters last_axes(const Array& x, int64_t count) {
  return {x.axes.begin() + x.position(-count), x.axes.end()};
}

Results layer_norm(const Invocation& call) {
  const Array x = call.operand();
  const Letters over = last_axes(x, std::ssize(call.integers("normalized_shape")));
  return with_gain_and_bias(call, x.with(standardized(x.term, over, call.real("eps", 1e-5))), over);
}

Results rms_norm(const Invocation& call) {
  const Array x = call.operand();
  const Letters over = last_axes(x, std::ssize(call.integers("normalized_shape")));
  const double epsilon = call.real("eps", FLT_EPSILON);
  return with_gain_and_bias(call, x.with(scaled_to_unit(x.term, over, epsilon)), over);
}

Results group_norm(const Invocation& call) {
  Array x = divided(call.operand(), 1, call.integer("num_groups"));
  x.term = standardized(x.term, last_axes(x, x.rank() - 2), call.real("eps", 1e-5));
  x = flattened(x, 1, 2);
  return with_gain_and_bias(call, x, {x.axis(1)});
}

Results instance_norm(const Invocation& call) {
  if (call.has("running_mean")) throw Unsupported("it tracks running statistics");
  Array x = call.operand();
  x.term = standardized(x.term, last_axes(x, x.rank() - 2), call.real("eps"));
  return with_gain_and_bias(call, x, {x.axis(1)});
}

/// The module whose tensors these are, if the layer `batch_norm` would declare just them.
std::string batch_norm_module(const Invocation& call) {
  if (!call.has("weight")) return "";
  const std::string& first = call.array("weight").term->stored;
  std::string module = first.substr(0, first.rfind('.'));
  for (const char* part : {"weight", "bias", "running_mean", "running_var"}) {
    if (!call.has(part) || call.array(part).term->stored != module + "." + part ||
        call.memory(part).readers != 1) {
      return "";
    }
  }
  return module;
}

Results batch_norm(const Invocation& call) {
  Graph& graph = call.graph;
  const Array x = call.operand();
  const Letters channels{x.axis(1)}, others = without(x.real_axes(), channels);
  const double epsilon = call.real("eps"), momentum = call.real("momentum");
  const bool trains = call.flag("training"), tracks = call.has("running_mean");
  if (const std::string module = batch_norm_module(call); trains && !module.empty()) {
    const Letters all = united(channels, others);
    return x.with(graph.make(
        {Op::layer, Type::f32, {x.term}, all, all, "batch_norm", {epsilon, momentum}, module}));
  }
  Term mean = reduce("mean", x.term, others);
  Term variance = reduce("mean", pointwise("square", {x.term - mean}), others);
  if (tracks) {
    Term count = literal(graph, 1, Type::f32);
    for (const Letter letter : others) count = count * cast(size_of(graph, letter), Type::f32);
    for (const auto& [name, seen, unbiased] :
         {std::tuple{"running_mean", &mean, mean},
          std::tuple{"running_var", &variance, variance * (count / (count - 1))}}) {
      const Term running = call.array(name).at(channels);
      if (trains)
        call.memory(name).write({(1 - momentum) * running + momentum * unbiased, channels});
      *seen = trains ? pointwise("if_training", {*seen, running}) : running;
    }
  }
  return with_gain_and_bias(
      call, x.with((x.term - mean) * pointwise("rsqrt", {variance + epsilon})), channels);
}

Results cosine_similarity(const Invocation& call) {
  const Letters axes = common_axes({call.operand(0), call.operand(1)});
  const Array x{call.operand(0).at(axes), axes}, y{call.operand(1).at(axes), axes};
  const Letters over{x.axis(call.integer("dim", 1))};
  const double epsilon = call.real("eps", 1e-8);
  const auto unit = [&](const Term& v) {
    const Term total = reduce("sum", pointwise("square", {v}), over);
    return v * pointwise("rsqrt", {pointwise("maximum", {total, epsilon * epsilon})});
  };
  return Array{product(unit(x.term), unit(y.term), over), without(axes, over)};
}

}  // namespace

Rules normalization_rules() {
  return {{"layer_norm", layer_norm},
          {"native_layer_norm", layer_norm},
          {"rms_norm", rms_norm},
          {"_weight_norm",
           [](const Invocation& call) {
             const Array v = call.array("v");
             const Term total = reduce("sum", pointwise("square", {v.term}),
                                       without(v.axes, {v.axis(call.integer("dim", 0))}));
             return v.with(v.term * (call.array("g").at(v.axes) * pointwise("rsqrt", {total})));
           }},
          {"group_norm", group_norm},
          {"instance_norm", instance_norm},
          {"batch_norm", batch_norm},
          {"cosine_similarity", cosine_similarity}};
}

}  // namespace meshc::importer
