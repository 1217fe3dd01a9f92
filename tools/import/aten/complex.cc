// Complex numbers, as rotary embeddings use them. A last axis holds their two parts.

#include <algorithm>
#include <set>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

struct Complex {
  Term real, imaginary;
};

/// A call's first `count` operands, which may be real, over the axes that they broadcast to.
class ComplexOperands {
 public:
  ComplexOperands(const Invocation& call, size_t count) : pair_(call.graph.new_letter(2)) {
    Graph& graph = call.graph;
    graph.pin(pair_);
    std::vector<Array> reals, imaginaries;
    for (size_t i = 0; i < count; ++i) {
      const Array x = call.operand(i).as(Type::f32);
      const bool is_complex = call.is_complex(i);
      if (is_complex) expect_fit(x.size(-1) == 2);
      if (is_complex) graph.extents.join(graph.extent(x.axis(-1)), graph.extent(pair_));
      reals.push_back(is_complex ? selected(x, -1, 0) : x);
      imaginaries.push_back(is_complex ? selected(x, -1, 1) : Array{literal(graph, 0, Type::f32)});
    }
    axes_ = common_axes(reals);
    for (size_t i = 0; i < count; ++i)
      values.push_back({reals[i].at(axes_), imaginaries[i].at(axes_)});
  }

  Array result(const Term& real) const { return {real, axes_}; }
  Array result(const Complex& z) const {
    const Term is_first = pointwise("==", {iota(z.real.graph(), pair_), 0});
    return {where(is_first, z.real, z.imaginary), united(axes_, {pair_})};
  }

  std::vector<Complex> values;

 private:
  Letter pair_;
  Letters axes_;
};

Rules::mapped_type of_one(auto function) {
  return [=](const Invocation& call) {
    const ComplexOperands operands(call, 1);
    return operands.result(function(operands.values[0]));
  };
}

Rules::mapped_type of_two(auto function) {
  return [=](const Invocation& call) {
    if (call.has("alpha")) throw Unsupported("it has alpha");
    const ComplexOperands operands(call, 2);
    return operands.result(function(operands.values[0], operands.values[1]));
  };
}

Complex times(const Complex& x, const Complex& y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

Complex polar(const Term& length, const Term& angle) {
  return {length * pointwise("cos", {angle}), length * pointwise("sin", {angle})};
}

Term squared_length(const Complex& z) {
  return pointwise("square", {z.real}) + pointwise("square", {z.imaginary});
}

}  // namespace

std::optional<ExportedNode> on_complex_parts(const ExportedGraph& graph, const ExportedNode& node) {
  const auto is_complex = [&](const std::string& name) {
    return graph.tensors.contains(name) && graph.tensors.at(name).is_complex;
  };
  const auto has_complex = [&](const Argument& argument) {
    return std::ranges::any_of(argument.items, is_complex, &Item::name);
  };
  if (!node.target.starts_with("aten.") || (std::ranges::none_of(node.results, is_complex) &&
                                            std::ranges::none_of(node.arguments, has_complex)))
    return std::nullopt;
  static const std::set<std::string> kMoves{
      "_to_copy", "alias",     "cat",   "chunk",           "clone",        "contiguous",
      "detach",   "expand",    "index", "index_select",    "narrow",       "reshape",
      "select",   "slice",     "split", "squeeze",         "to",           "transpose",
      "type_as",  "unsqueeze", "view",  "lift_fresh_copy", "resolve_conj", "detach_"};
  const size_t start = node.target.find('.') + 1;
  const std::string op = node.target.substr(start, node.target.find('.', start) - start);
  ExportedNode moved = node;
  if (!kMoves.contains(op) || node.arguments.empty() ||
      !std::ranges::all_of(node.arguments[0].items, is_complex, &Item::name) ||
      !std::ranges::all_of(node.results, is_complex)) {
    moved.target = "complex." + op;
    return moved;
  }
  for (Argument& argument : moved.arguments) {
    for (Item& axis : argument.items)
      axis.number -= argument.name.starts_with("dim") && axis.number < 0 ? 1 : 0;
  }
  return moved;
}

Rules complex_rules() {
  using Z = const Complex&;

  const auto conjugate = [](Z z) { return Complex{z.real, -z.imaginary}; };
  return {

      {"complex.complex", of_two([](Z x, Z y) { return Complex{x.real, y.real}; })},
      {"complex.polar", of_two([](Z x, Z y) { return polar(x.real, y.real); })},

      {"complex.abs", of_one([](Z z) { return safe_root(squared_length(z)); })},
      {"complex._conj", of_one(conjugate)},
      {"complex.exp", of_one([](Z z) { return polar(pointwise("exp", {z.real}), z.imaginary); })},
      {"complex.add",
       of_two([](Z x, Z y) { return Complex{x.real + y.real, x.imaginary + y.imaginary}; })},
      {"complex.sub",
       of_two([](Z x, Z y) { return Complex{x.real - y.real, x.imaginary - y.imaginary}; })},
      {"complex.mul", of_two(times)},
      {"complex.div", of_two([=](Z x, Z y) {
         const Complex scaled = times(x, conjugate(y));
         return Complex{scaled.real / squared_length(y), scaled.imaginary / squared_length(y)};
       })}};
}

}  // namespace meshc::importer
