#include "tools/import/recover/affine.h"

#include <algorithm>

namespace meshc::importer {
namespace {

std::optional<Affine> affine_within(const Term& x, int depth) {
  if (x->type != Type::i32) return std::nullopt;
  if (x.is(Op::literal)) return Affine{.offset = x->numbers[0]};
  if (x.is(Op::iota)) return Affine{{{x.letters[0], 1}}};
  const std::string& name = x->name;
  if (depth == 0 || !x.is(Op::pointwise) ||
      (name != "+" && name != "-" && name != "*" && name != "neg"))
    return std::nullopt;
  const std::vector<Term> operands = x.open().operands;
  const auto a = affine_within(operands.front(), depth - 1);
  if (!a || name == "neg") return a ? std::optional(a->times(-1)) : std::nullopt;
  const auto b = affine_within(operands.back(), depth - 1);
  if (!b) return std::nullopt;
  if (name != "*") return a->plus(*b, name == "+" ? 1 : -1);
  if (a->slopes.empty()) return b->times(a->offset);
  return b->slopes.empty() ? std::optional(a->times(b->offset)) : std::nullopt;
}

}  // namespace

Affine Affine::plus(const Affine& other, double factor) const {
  Affine sum{slopes, offset + (factor * other.offset)};
  for (const auto& [letter, slope] : other.slopes) {
    sum.slopes[letter] += factor * slope;
    if (sum.slopes[letter] == 0) sum.slopes.erase(letter);
  }
  return sum;
}

bool Affine::is_at_least(double bound) const {
  return offset >= bound && std::ranges::all_of(slopes, [](auto& term) { return term.second > 0; });
}

std::optional<Affine> affine_of(const Term& x) {
  constexpr int kMostDepth = 6;
  return affine_within(x, kMostDepth);
}

std::optional<Affine> margin_of(const std::string& comparison, const Term& x, const Term& y) {
  if (!comparison.starts_with('<') && !comparison.starts_with('>')) return std::nullopt;
  const auto a = affine_of(x), b = affine_of(y);
  if (!a || !b) return std::nullopt;
  Affine margin = comparison[0] == '>' ? a->plus(*b, -1) : b->plus(*a, -1);
  if (comparison.size() == 1) --margin.offset;
  return margin;
}

}  // namespace meshc::importer
