// scaled_dot_product_attention. All that hides keys goes into its bias, which a later pass takes
// apart.

#include <cmath>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

Results scaled_dot_product_attention(const Invocation& call) {
  Graph& graph = call.graph;
  Array q = call.array("query"), k = call.array("key"), v = call.array("value");
  Array bias =
      call.has("attn_mask") ? call.array("attn_mask") : Array{literal(graph, 0, Type::f32)};
  if (bias.type() != Type::f32)
    bias.term = where(bias.as(Type::boolean).term, literal(graph, 0, Type::f32), -INFINITY);
  const bool is_grouped = call.flag("enable_gqa") && q.size(-3) != k.size(-3);
  if (is_grouped) {
    const int64_t heads = k.size(-3);
    if (bias.rank() >= 3) bias = divided(bias, -3, bias.size(-3) == 1 ? 1 : heads);
    q = divided(q, -3, heads), k = unsqueezed(k, -3), v = unsqueezed(v, -3);
  }
  const auto leading = [](const Array& x) {
    expect_fit(x.rank() >= 2);
    return Array{x.term, {x.axes.begin(), x.axes.end() - 2}};
  };
  const Letters rows = common_axes({leading(q), leading(k), leading(v)});
  const Letter queries = graph.letter_like(q.axis(-2)), keys = graph.letter_like(k.axis(-2));
  const Letter depth = graph.letter_like(q.axis(-1));
  const Letter value_depth = v.size(-1) == q.size(-1) ? depth : graph.letter_like(v.axis(-1));
  Term added = bias.at(united(rows, {queries, keys}));
  if (call.flag("is_causal"))
    added = where(pointwise("<=", {iota(graph, keys), iota(graph, queries)}), added, -INFINITY);
  const Term unlimited = literal(graph, Attention::kUnlimited, Type::i32);
  const double rate = call.real("dropout_p", 0);
  const Array y{
      graph.make(
          {.op = Op::attention,
           .type = Type::f32,
           .operands = {q.at(united(rows, {queries, depth})), k.at(united(rows, {keys, depth})),
                        v.at(united(rows, {keys, value_depth})), literal(graph, 1, Type::boolean),
                        added, unlimited, unlimited},
           .consumed = {queries, keys, depth, value_depth},
           .produced = {queries, value_depth},
           .numbers = {call.real("scale", 1 / std::sqrt(q.size(-1))), rate},
           .serial = rate > 0 ? graph.next_serial() : 0}),
      united(rows, {queries, value_depth})};
  return is_grouped ? flattened(y, -4, -3) : y;
}

}  // namespace

Rules attention_rules() { return {{"scaled_dot_product_attention", scaled_dot_product_attention}}; }

}  // namespace meshc::importer
