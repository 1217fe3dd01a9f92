#include "meshc/layers.h"

#include <map>

namespace meshc {
namespace {

const std::map<std::string, Tensor (*)(Tensor, Where)>& activations() {
  static const std::map<std::string, Tensor (*)(Tensor, Where)> table{
      {"gelu", gelu}, {"gelu_new", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu}, {"silu", silu},          {"swish", silu}};
  return table;
}

}  // namespace

Dim head_depth(Model& m, const Dim& d_model, const Dim& heads, Where where) {
  require(d_model.size % heads.size == 0 || m.is_set("d_kv"),
          "d_model (" + std::to_string(d_model.size) + ") is no multiple of heads (" +
              std::to_string(heads.size) + "); change one of them, or set d_kv",
          where);
  return m.dim("d_kv", d_model.size / heads.size, {}, where);
}

Tensor linear(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
              Initializer initializer, Where where) {
  const Caller caller(where);
  const Tensor weight = m.packed_parameter(name + ".weight", {in, out}, initializer);
  const Tensor bias = m.packed_parameter(name + ".bias", {out}, zeros());
  return contract(x, weight, in) + bias;
}

Tensor layer_norm(Model& m, const std::string& name, Tensor x, const Dim& features, double epsilon,
                  Where where) {
  const Caller caller(where);
  const Tensor weight = m.parameter(name + ".weight", {features}, ones());
  const Tensor bias = m.parameter(name + ".bias", {features}, zeros());
  const Tensor centered = x - mean(x, features);
  return centered * rsqrt(mean(square(centered), features) + epsilon) * weight + bias;
}

std::vector<std::string> activation_names(const std::string& preferred) {
  std::vector<std::string> names{preferred};
  for (const auto& [name, function] : activations()) {
    if (name != preferred) names.push_back(name);
  }
  return names;
}

Tensor activate(const std::string& name, Tensor x, Where where) {
  require(activations().contains(name), "there is no activation function named " + name, where);
  return activations().at(name)(x, where);
}

Tensor cross_entropy(Tensor logits, Tensor labels, const Dim& classes, Where here) {
  const Caller caller(here);
  const Tensor counted = labels != kNoLabel;
  // Unlike a gather, this lets one kernel turn the logits into their gradient in place.
  const Tensor labelled = sum(where(iota(classes) == labels, logits, 0), classes);
  const Tensor losses = logsumexp(logits, classes) - labelled;
  const Tensor count = sum(cast(broadcast(counted, losses.shape()), DType::f32));
  return sum(where(counted, losses, 0)) / maximum(count, 1);
}

}  // namespace meshc
