// Ops that make a tensor from sizes and numbers.

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// An op named `_like`, or one that works in place, takes the shape of its operand.
Letters created_axes(const Invocation& call, bool is_like) {
  return is_like ? call.operand().axes : new_axes(call.graph, call.result().sizes);
}

Rules::mapped_type filling(std::optional<double> value, bool is_like) {
  return [=](const Invocation& call) {
    const Array fill =
        value ? Array{literal(call.graph, *value, call.type())} : call.array("fill_value");
    return Array{fill.at({}), created_axes(call, is_like)};
  };
}

Array drawn(const Invocation& call, const char* function, bool is_like, double a, double b) {
  const Array shape{literal(call.graph, 0, Type::f32), created_axes(call, is_like)};
  return shape.with(call.graph.make({.op = Op::random,
                                     .type = Type::f32,
                                     .produced = shape.real_axes(),
                                     .name = function,
                                     .numbers = {a, b},
                                     .serial = call.graph.next_serial()}));
}

Results triangle(const Invocation& call, const char* comparison) {
  const Array x = call.operand();
  const Term offset = iota(call.graph, x.axis(-1)) - iota(call.graph, x.axis(-2));
  const Term kept = pointwise(comparison, {offset, call.integer("diagonal", 0)});
  return x.with(x.type() == Type::boolean ? pointwise("&&", {kept, x.term})
                                          : where(kept, x.term, 0));
}

}  // namespace

Rules creation_rules() {
  using Call = const Invocation&;
  Rules rules{
      {"zero", filling(0, true)},
      {"scalar_tensor", [](Call call) { return call.operand(); }},
      {"arange",
       [](Call call) {
         const Letter letter = call.graph.new_letter(call.result().sizes.at(0));
         const Type type = call.type();
         Term values = cast(iota(call.graph, letter), type);
         if (call.has("step")) values = values * call.array("step").as(type).at({});
         if (call.has("start")) values = values + call.array("start").as(type).at({});
         return Array{values, {letter}};
       }},
      {"linspace",
       [](Call call) {
         const Letter letter = call.graph.new_letter(call.integer("steps"));
         const Term gaps = pointwise("maximum", {size_of(call.graph, letter) - 1, 1});
         const Term share = cast(iota(call.graph, letter), Type::f32) / cast(gaps, Type::f32);
         const Term start = call.array("start").as(Type::f32).at({});
         return Array{start + share * (call.array("end").as(Type::f32).at({}) - start), {letter}};
       }},
      {"eye",
       [](Call call) {
         const Letters axes = created_axes(call, false);
         return Array{pointwise("==", {iota(call.graph, axes.at(0)), iota(call.graph, axes.at(1))}),
                      axes};
       }},
      {"tril", [](Call call) { return triangle(call, "<="); }},
      {"triu", [](Call call) { return triangle(call, ">="); }},
      {"sym_size",
       [](Call call) {
         return Array{size_of(call.graph, call.operand().axis(call.integer("dim")))};
       }},
      {"rand", [](Call call) { return drawn(call, "random_uniform", false, 0, 1); }},
      {"rand_like", [](Call call) { return drawn(call, "random_uniform", true, 0, 1); }},
      {"randn", [](Call call) { return drawn(call, "random_normal", false, 0, 1); }},
      {"randn_like", [](Call call) { return drawn(call, "random_normal", true, 0, 1); }},
      {"uniform",
       [](Call call) {
         return drawn(call, "random_uniform", true, call.real("from", 0), call.real("to", 1));
       }},
      {"normal",
       [](Call call) {
         if (!call.has("self")) throw Unsupported("it does not work in place");
         return drawn(call, "random_normal", true, call.real("mean", 0), call.real("std", 1));
       }},
      {"exponential",
       [](Call call) {
         // No draw is 0, whose logarithm Gumbel noise would take.
         const Array u = drawn(call, "random_uniform", true, 0x1p-24, 1);
         return u.with(-pointwise("log", {u.term}) / call.real("lambd", 1));
       }},
      {"randint",
       [](Call call) {
         const Array u =
             drawn(call, "random_uniform", false, call.real("low", 0), call.real("high"));
         return u.with(pointwise("floor", {u.term}));
       }},
      {"bernoulli", [](Call call) {
         return call.map({drawn(call, "random_uniform", true, 0, 1), call.operand(call.has("p"))},
                         Type::f32, [](auto t) { return pointwise("<", {t[0], t[1]}); });
       }}};
  for (const auto& [name, value] : {std::pair<std::string, std::optional<double>>{"zeros", 0},
                                    {"ones", 1},
                                    {"empty", 0},
                                    {"full", std::nullopt}}) {
    rules[name] = rules["new_" + name] = filling(value, false);
    rules[name + "_like"] = filling(value, true);
  }
  return rules;
}

}  // namespace meshc::importer
