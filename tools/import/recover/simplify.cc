#include <algorithm>

#include "tools/import/recover/affine.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

using Simpler = std::optional<Term>;

/// Whether `x` varies along `letter` only by a formula of the position, of at most `budget` ops.
bool is_formula(const Term& x, Letter letter, int& budget) {
  if (!x.has(letter) || x.is(Op::iota)) return true;
  --budget;
  return x.is(Op::pointwise) && budget > 0 &&
         std::ranges::all_of(x.open().operands, [&](const Term& operand) {
           return is_formula(operand, letter, budget);
         });
}

class Simplifier {
 public:
  explicit Simplifier(Graph& graph) : graph_(graph), inputs_(input_extents(graph)) {}

  Term make(Call call) {
    const Simpler simpler = simplified(call);
    return simpler ? *simpler : graph_.make(std::move(call));
  }

 private:
  Simpler simplified(const Call& call) {
    switch (call.op) {
      case Op::pointwise:
        return simpler_arithmetic(call);
      case Op::gather:
        return simpler_gather(call);
      case Op::select:
        return simpler_select(call);
      case Op::slice:
        return simpler_slice(call);
      case Op::pad:
        return simpler_pad(call);
      case Op::concat:
        return simpler_concat(call);
      case Op::reshape:
        return simpler_reshape(call);
      case Op::along:
        if (call.name != "cumsum" || call.operands[0].has(call.consumed[0])) return {};
        if (call.operands[0].is_literal(0)) return call.operands[0];
        return call.operands[0] * cast(iota(graph_, call.consumed[0]) + 1, call.type);
      case Op::routed:
        if (const Term& ids = call.operands[2]; ids.is(Op::top_k))
          try_to_join(graph_, ids->consumed[0], call.consumed[0]);
        return {};
      case Op::cross_entropy:
        return next_token_loss(call);
      default:
        return {};
    }
  }

  Simpler simpler_arithmetic(const Call& call) {
    const Term &x = call.operands.front(), &y = call.operands.back();
    if (const auto margin = margin_of(call.name, x, y)) {
      if (margin->is_at_least(0)) return literal(graph_, 1, Type::boolean);
      if (margin->times(-1).is_at_least(1)) return literal(graph_, 0, Type::boolean);
    }
    const auto sum =
        call.name == "+" || call.name == "-" ? affine_of(graph_.make(call)) : std::nullopt;
    if (sum && sum->slopes.empty()) return literal(graph_, sum->offset, Type::i32);
    if (!sum || sum->slopes.size() > 1) return {};
    return iota(graph_, sum->slopes.begin()->first) * sum->slopes.begin()->second + sum->offset;
  }

  /// `index` may count from the end of the letter that the call consumes.
  Term position(const Call& call, double index) {
    return index < 0 ? size_of(graph_, call.consumed[0]) + index
                     : literal(graph_, index, Type::i32);
  }

  Term substituted(const Term& x, Letter letter, const Term& index) {
    if (!x.has(letter)) return x;
    if (x.is(Op::iota)) return index;
    Call call = x.open();
    for (Term& operand : call.operands) operand = substituted(operand, letter, index);
    return make(std::move(call));
  }

  Simpler formula_at(const Call& call, const Term& index) {
    int budget = 32;
    if (!is_formula(call.operands[0], call.consumed[0], budget)) return {};
    return substituted(call.operands[0], call.consumed[0], index);
  }

  Simpler simpler_gather(const Call& call) {
    const Term &table = call.operands[0], &ids = call.operands[1];
    const Letter letter = call.consumed[0];
    if (!table.has(letter)) return table;
    if (ids.is(Op::literal) && ids->numbers[0] >= 0 && ids->numbers[0] < graph_.size(letter))
      return make({Op::select, call.type, {table}, {letter}, {}, "", ids->numbers});
    if (ids.is(Op::iota) && !table.has(ids.letters[0]) && stored_behind(table) == nullptr &&
        try_to_join(graph_, letter, ids.letters[0])) {
      return table.relabelled({letter}, ids.letters);
    }
    // The table's size is all that tells which ids an input may hold.
    return ids.is(Op::input) ? std::nullopt : formula_at(call, ids);
  }

  /// Of a stack of tensors, only the chosen one need be computed.
  Simpler simpler_select(const Call& call) {
    const Letter letter = call.consumed[0];
    const double index = call.numbers[0];
    if (!call.operands[0].is(Op::concat)) return formula_at(call, position(call, index));
    const Call concat = call.operands[0].open();
    if (concat.produced[0] != letter || std::ssize(concat.operands) != graph_.size(letter))
      return {};
    const auto part =
        static_cast<size_t>(index < 0 ? index + static_cast<double>(graph_.size(letter)) : index);
    return select(concat.operands.at(part), concat.consumed[part], 0);
  }

  Term shifted(const Term& x, Letter from, Letter to, double offset, double fill) {
    return along("shift", x.relabelled({from}, {to}), {to}, {offset, fill});
  }

  Simpler simpler_slice(const Call& call) {
    const Term& x = call.operands[0];
    const Letter from = call.consumed[0], to = call.produced[0];
    const Term index = iota(graph_, to) + position(call, call.numbers[0]);
    if (const Simpler formula = formula_at(call, index)) return formula;
    // A table of positions keeps a dimension of its own.
    if (stored_behind(x) != nullptr && inputs_.contains(graph_.extent(to)))
      return gather(x, index, from);
    if (!x.is(Op::pad) || call.numbers[0] < 0) return {};
    const Call pad = x.open();
    if (pad.produced[0] != from || !try_to_join(graph_, pad.consumed[0], to)) return {};
    return shifted(pad.operands[0], pad.consumed[0], to, pad.numbers[0] - call.numbers[0],
                   pad.numbers[2]);
  }

  Simpler simpler_pad(const Call& call) {
    if (!call.operands[0].is(Op::slice)) return {};
    const Call slice = call.operands[0].open();
    const double before = call.numbers[0], after = call.numbers[1], start = slice.numbers[0];
    const bool is_shift = (start == 0 && after == 0) || (start == after && before == 0);
    if (!is_shift || slice.produced != call.consumed ||
        !try_to_join(graph_, slice.consumed[0], call.produced[0]))
      return {};
    return shifted(slice.operands[0], slice.consumed[0], call.produced[0], before - start,
                   call.numbers[2]);
  }

  Simpler simpler_concat(const Call& call) {
    const auto first = affine_of(call.operands[0]);
    bool counts_up = first.has_value();
    double next = counts_up ? first->offset : 0;
    for (size_t i = 0; counts_up && i < call.operands.size(); ++i) {
      const auto own = affine_of(call.operands[i]);
      const int64_t size = graph_.size(call.consumed[i]);
      std::map<Letter, double> slopes;
      if (size > 1) slopes[call.consumed[i]] = 1;
      counts_up = own && own->slopes == slopes && own->offset == next;
      next += static_cast<double>(size);
    }
    if (counts_up) return iota(graph_, call.produced[0]) + first->offset;
    for (size_t i = 0; i < 2 && call.operands.size() == 2; ++i) {
      if (!call.operands[i].is(Op::literal) || graph_.size(call.consumed[i]) != 1) continue;
      const auto side = static_cast<double>(i);
      return make({Op::pad,
                   call.type,
                   {call.operands[1 - i]},
                   {call.consumed[1 - i]},
                   call.produced,
                   "",
                   {1 - side, side, call.operands[i]->numbers[0]}});
    }
    return {};
  }

  static Simpler simpler_reshape(const Call& call) {
    if (!call.operands[0].is(Op::reshape))
      return reshape(call.operands[0], call.consumed, call.produced);
    const Call inner = call.operands[0].open();
    if (inner.produced != call.consumed) return {};
    return reshape(inner.operands[0], inner.consumed, call.produced);
  }

  /// Of logits[:, :-1] and labels[:, 1:]. Without the slices, it can be split, chunked and decoded.
  Simpler next_token_loss(const Call& call) {
    if (!call.operands[0].is(Op::slice) || !call.operands[1].is(Op::slice)) return {};
    const Call logits = call.operands[0].open(), labels = call.operands[1].open();
    const Letter whole = logits.consumed[0];
    if (logits.produced != labels.produced || logits.numbers[0] != 0 || labels.numbers[0] != 1 ||
        graph_.size(whole) != graph_.size(logits.produced[0]) + 1 ||
        !try_to_join(graph_, whole, labels.consumed[0])) {
      return {};
    }
    Letters all = call.consumed;
    std::ranges::replace(all, logits.produced[0], whole);
    return graph_.make(
        {Op::cross_entropy,
         Type::f32,
         {logits.operands[0], shifted(labels.operands[0], labels.consumed[0], whole, -1, kNoLabel)},
         all});
  }

  Graph& graph_;
  std::set<Extent> inputs_;
};

}  // namespace

void simplify(Graph& graph) {
  // A round may join extents, after which more nodes are the same.
  constexpr int kMostRounds = 8;
  size_t count = 0;
  for (int round = 0; round < kMostRounds && count != graph.live().size(); ++round) {
    count = graph.live().size();
    Simplifier simplifier(graph);
    graph.rewrite([&](Call call, const Node&) { return simplifier.make(std::move(call)); });
  }
}

}  // namespace meshc::importer
