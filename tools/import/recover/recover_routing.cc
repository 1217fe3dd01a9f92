// Mixtures of experts sort their rows by expert, multiply each group, and put the rows back. What
// works row by row can as well work on the rows where they lie, and then nothing is sorted.

#include <algorithm>

#include "tools/import/recover/match.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

Term without_casts(Term x) {
  while (x.is(Op::pointwise, "cast")) x = x.open().operands[0];
  return x;
}

/// The integers that `order` sorts upwards, along `rows`.
std::optional<Term> keys_of(const Term& order, Letter rows) {
  if (!is_permutation(order, rows)) return {};
  const Call sort = order.open();
  const std::vector<Term> negated = operands_of(sort.operands[0], "neg");
  if (negated.empty() || without_casts(negated[0])->type != Type::i32) return {};
  return without_casts(negated[0]).relabelled(sort.consumed, {rows});
}

class Unsorter {
 public:
  Unsorter(Graph& graph, Term order, Letter rows)
      : graph_(graph), order_(std::move(order)), rows_(rows) {}

  /// `x`, with the row that the sort has put at each place back at its own.
  std::optional<Term> unsorted(const Term& x) {
    constexpr int kMostSteps = 256;
    if (!x.has(rows_)) return x;
    if (x == order_) return iota(graph_, rows_);
    if (++steps_ > kMostSteps) return {};
    Call call = x.open();
    if (call.op == Op::grouped && call.produced[0] == rows_) {
      const std::optional<Term> ids = keys_of(order_, rows_), rows = unsorted(call.operands[0]);
      if (!ids || !rows || !counts_up(call.operands[2], call.consumed[0], *ids)) return {};
      return graph_.make({Op::routed,
                          Type::f32,
                          {*rows, call.operands[1], *ids},
                          {call.consumed[0], call.consumed[1]}});
    }
    if (has(call.produced, rows_) && call.op != Op::dropout) return {};
    for (Term& operand : call.operands) {
      const std::optional<Term> own = unsorted(operand);
      if (!own) return {};
      operand = *own;
    }
    return (call.op == Op::gather ? as_copy(call) : std::nullopt).value_or(graph_.make(call));
  }

 private:
  /// Whether `ends` is the running count along `experts` of the rows that have each id.
  bool counts_up(const Term& ends, Letter experts, const Term& ids) {
    if (!without_casts(ends).is(Op::along, "cumsum")) return false;
    const Term counts = without_casts(without_casts(ends).open().operands[0]);
    if (!counts.is(Op::reduce, "sum") || counts->consumed.size() != 1) return false;
    const Call sum = counts.open();
    const Term hits = without_casts(sum.operands[0]).relabelled(sum.consumed, {rows_});
    return std::ranges::any_of(either_way(hits, "=="), [&](const auto& sides) {
      return sides.first.is(Op::iota) && sides.first.has(experts) &&
             (sides.second == ids || unsorted(sides.second) == ids);
    });
  }

  /// table[row / copies], which repeats each of the table's rows.
  std::optional<Term> as_copy(const Call& call) {
    const Term &table = call.operands[0], &ids = call.operands[1];
    const std::vector<Term> parts = operands_of(ids, "floor_div");
    const Term& position = parts.empty() ? ids : parts[0];
    const Letter letter = call.consumed[0];
    const int64_t copies = graph_.size(rows_) / std::max<int64_t>(graph_.size(letter), 1);
    if (!position.is(Op::iota) || !position.has(rows_) || table.has(rows_) ||
        graph_.size(letter) < 2 || copies * graph_.size(letter) != graph_.size(rows_) ||
        (parts.empty() ? copies != 1 : !parts[1].is_literal(copies))) {
      return {};
    }
    if (copies == 1) return reshape(table, {letter}, {rows_});
    const Letter copy = graph_.new_letter(copies);
    graph_.extents.equate({graph_.extent(letter), graph_.extent(copy)}, {graph_.extent(rows_)});
    return reshape(table, {letter, copy}, {rows_});
  }

  Graph& graph_;
  Term order_;
  Letter rows_;
  int steps_ = 0;
};

}  // namespace

void recover_routing(Graph& graph) {
  graph.rewrite([&](Call call, const Node&) {
    // The order that sorts a permutation is its inverse.
    if (call.op == Op::gather && call.operands[1].letters.size() == 1) {
      const Letter rows = call.operands[1].letters[0];
      const std::optional<Term> order = keys_of(call.operands[1], rows);
      if (order && is_permutation(*order, rows) && !call.operands[0].has(rows) &&
          try_to_join(graph, rows, call.consumed[0])) {
        if (const auto whole = Unsorter(graph, *order, rows)
                                   .unsorted(call.operands[0].relabelled(call.consumed, {rows})))
          return *whole;
      }
    }
    return graph.make(std::move(call));
  });
}

}  // namespace meshc::importer
