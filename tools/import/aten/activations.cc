// Activation functions, with PyTorch's derivatives at their corners, and dropout.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

Rules::mapped_type activation(const std::function<Term(const Term&, const Invocation&)>& function) {
  return [=](const Invocation& call) {
    const Array x = call.operand().as(call.type());
    return x.with(function(x.term, call));
  };
}

Term is_positive(const Term& x) { return pointwise(">", {x, 0}); }

Term hardtanh(const Term& x, double low, double high) {
  return where(pointwise("<=", {x, low}), low, where(pointwise(">=", {x, high}), high, x));
}

/// The exponential is never of a large number, whose infinite derivative would give NaN.
Term elu(const Term& x, double alpha, double input_scale = 1) {
  const Term negative = where(is_positive(x), 0, x);
  return where(is_positive(x), x, alpha * pointwise("expm1", {negative * input_scale}));
}

Rules::mapped_type dropping(bool whole_channels) {
  return [=](const Invocation& call) {
    const Array x = call.operand();
    const double rate = call.flag("train", true) ? call.real("p") : 0;
    if (!whole_channels) return with_dropout(x, rate);
    const Array ones{literal(call.graph, 1, Type::f32), {x.axis(0), x.axis(1)}};
    return x.with(x.term * with_dropout(ones, rate).term);
  };
}

}  // namespace

Rules activation_rules() {
  using Call = const Invocation&;
  Rules rules{
      {"dropout", dropping(/*whole_channels=*/false)},
      {"native_dropout", dropping(/*whole_channels=*/false)},
      {"feature_dropout", dropping(/*whole_channels=*/true)},
      {"gelu", activation([](const Term& x, Call call) {
         return pointwise(call.text("approximate") == "tanh" ? "gelu_tanh" : "gelu", {x});
       })},
      {"softplus", activation([](const Term& x, Call call) {
         const double beta = call.real("beta", 1), threshold = call.real("threshold", 20);
         const Term smooth = pointwise("softplus", {x * beta}) / beta;
         // From PyTorch's usual threshold on, both are the same floats.
         return threshold >= 20 ? smooth : where(pointwise(">", {x * beta, threshold}), x, smooth);
       })},
      {"leaky_relu", activation([](const Term& x, Call call) {
         return where(is_positive(x), x, x * call.real("negative_slope", 0.01));
       })},
      {"elu", activation([](const Term& x, Call call) {
         return call.real("scale", 1) * elu(x, call.real("alpha", 1), call.real("input_scale", 1));
       })},
      {"celu", activation([](const Term& x, Call call) {
         return elu(x, call.real("alpha", 1), 1 / call.real("alpha", 1));
       })},
      {"selu", activation([](const Term& x, Call) {
         return 1.0507009873554805 * elu(x, 1.6732632423543772);
       })},
      {"hardtanh", activation([](const Term& x, Call call) {
         return hardtanh(x, call.real("min_val", -1), call.real("max_val", 1));
       })},
      {"threshold", activation([](const Term& x, Call call) {
         return where(pointwise(">", {x, call.real("threshold")}), x, call.real("value"));
       })},
      {"hardshrink", activation([](const Term& x, Call call) {
         return where(pointwise(">", {pointwise("abs", {x}), call.real("lambd", 0.5)}), x, 0);
       })},
      {"softshrink", activation([](const Term& x, Call call) {
         const double width = call.real("lambd", 0.5);
         return pointwise("relu", {x - width}) - pointwise("relu", {-x - width});
       })},
      {"relu6", activation([](const Term& x, Call) { return hardtanh(x, 0, 6); })},
      {"hardsigmoid", activation([](const Term& x, Call) { return hardtanh(x + 3, 0, 6) / 6; })},
      {"hardswish", activation([](const Term& x, Call) { return x * hardtanh(x + 3, 0, 6) / 6; })},
      {"mish", activation([](const Term& x, Call) {
         return x * pointwise("tanh", {pointwise("softplus", {x})});
       })},
      {"log_sigmoid", activation([](const Term& x, Call) { return -pointwise("softplus", {-x}); })},
      {"prelu",
       [](Call call) {
         const Array x = call.operand(0);
         const Term slope = call.operand(1).at({x.axis(x.rank() > 1 ? 1 : 0)});
         return x.with(where(is_positive(x.term), x.term, x.term * slope));
       }},
      {"glu", [](Call call) {
         const int64_t axis = call.operand().position(call.integer("dim", -1));
         const Array halves = divided(call.operand(), axis, 2);
         call.graph.pin(halves.axis(axis));
         const Array value = selected(halves, axis, 0);
         return value.with(value.term * pointwise("sigmoid", {selected(halves, axis, 1).term}));
       }}};
  for (const char* name : {"relu", "sigmoid", "silu", "tanh"})
    rules[name] = activation([=](const Term& x, Call) { return pointwise(name, {x}); });
  return rules;
}

}  // namespace meshc::importer
