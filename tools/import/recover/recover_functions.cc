#include <cmath>
#include <numbers>

#include "tools/import/recover/match.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The coefficients, from the constant one up.
using Polynomial = std::vector<double>;
constexpr int kFormulaDepth = 5;

std::optional<Polynomial> polynomial_in(const Term& x, const Term& y, int depth = kFormulaDepth) {
  if (y == x) return Polynomial{0, 1};
  if (y.is(Op::literal)) return y->numbers;
  const std::string& name = y->name;
  if (depth == 0 || !y.is(Op::pointwise) ||
      (name != "+" && name != "*" && name != "/" && name != "square"))
    return {};
  const std::vector<Term> operands = y.open().operands;
  const auto a = polynomial_in(x, operands.front(), depth - 1);
  auto b = polynomial_in(x, operands.back(), depth - 1);
  if (!a || !b || (name == "/" && b->size() > 1)) return {};
  if (name == "/") b = Polynomial{1 / b->front()};
  Polynomial result(name == "+" ? std::max(a->size(), b->size()) : a->size() + b->size() - 1);
  for (size_t i = 0; i < a->size(); ++i) {
    for (size_t j = 0; j < b->size() && name != "+"; ++j) result[i + j] += (*a)[i] * (*b)[j];
    if (name == "+") result[i] += (*a)[i];
  }
  for (size_t j = 0; j < b->size() && name == "+"; ++j) result[j] += (*b)[j];
  return result;
}

/// To the digits that code usually gives.
bool is_about(const std::optional<Polynomial>& found, const Polynomial& wanted) {
  return found && std::ranges::equal(*found, wanted, [](double a, double b) {
           return std::abs(a - b) <= 1e-5 * std::abs(b);
         });
}

void add_factors(const Term& x, int depth, double& coefficient, std::vector<Term>& factors) {
  if (x.is(Op::literal)) {
    coefficient *= x->numbers[0];
  } else if (depth > 0 && x.is(Op::pointwise, "*")) {
    for (const Term& operand : x.open().operands)
      add_factors(operand, depth - 1, coefficient, factors);
  } else {
    factors.push_back(x);
  }
}

/// x / 2 * (1 + erf(x / sqrt(2))), or the same with its approximation by tanh.
std::optional<Term> as_gelu(const Term& y) {
  double coefficient = 1;
  std::vector<Term> factors;
  add_factors(y, 2, coefficient, factors);
  if (coefficient != 0.5) return {};
  const double slope = std::sqrt(2 / std::numbers::pi);
  for (const auto& [x, sum] : either_way(factors)) {
    for (const auto& [one, curve] : either_way(sum, "+")) {
      if (!one.is_literal(1) || !curve.is(Op::pointwise)) continue;
      const auto argument = polynomial_in(x, curve.open().operands[0]);
      if (curve->name == "erf" && is_about(argument, {0, 1 / std::numbers::sqrt2}))
        return pointwise("gelu", {x});
      if (curve->name == "tanh" && is_about(argument, {0, slope, 0, slope * 0.044715}))
        return pointwise("gelu_tanh", {x});
    }
  }
  return {};
}

/// The uniform draw behind `mask`, if that is 1 with the probability `kept`, and otherwise 0.
std::optional<Term> draw_behind(const Term& mask, double kept) {
  const auto is_match = [](const Term& draw, const Term& number, double wanted) {
    return draw.is(Op::random, "random_uniform") && draw->numbers == std::vector{0.0, 1.0} &&
           number.is(Op::literal) && std::abs(number->numbers[0] - wanted) < 1e-9;
  };
  for (const Term& sum : operands_of(mask, "floor")) {
    for (const auto& [draw, number] : either_way(sum, "+")) {
      if (is_match(draw, number, kept)) return draw;
    }
  }
  for (const Term& test : operands_of(mask, "cast")) {
    const std::vector<Term> sides =
        test.is(Op::pointwise) ? test.open().operands : std::vector<Term>();
    const bool is_below = test->name.starts_with('<');
    if ((is_below || test->name.starts_with('>')) &&
        is_match(sides[0], sides[1], is_below ? kept : 1 - kept))
      return sides[0];
  }
  return {};
}

/// x * mask / kept, as in stochastic depth, in any order. As dropout, it is off outside training.
std::optional<Term> as_dropout(const Term& y) {
  Graph& graph = y.graph();
  const Term one = literal(graph, 1, Type::f32);
  std::vector<std::array<Term, 3>> readings;
  if (const auto parts = operands_of(y, "/"); !parts.empty()) {
    readings.push_back({one, parts[0], parts[1]});
    for (const auto& [x, mask] : either_way(parts[0], "*")) readings.push_back({x, mask, parts[1]});
  }
  for (const auto& [scaled, mask] : either_way(y, "*")) {
    if (const auto parts = operands_of(scaled, "/"); !parts.empty())
      readings.push_back({parts[0], mask, parts[1]});
  }
  for (const auto& [x, mask, kept] : readings) {
    const double share = kept.is(Op::literal) ? kept->numbers[0] : 0;
    const std::optional<Term> draw =
        share > 0 && share < 1 ? draw_behind(mask, share) : std::nullopt;
    if (!draw) continue;
    return x * graph.make({Op::dropout,
                           Type::f32,
                           {one},
                           draw->letters,
                           draw->letters,
                           "",
                           {1 - share},
                           "",
                           (*draw)->serial});
  }
  return {};
}

/// Whether `part`, along `own`, is the half of `x` along `depth` that begins at `start`.
bool is_half_of(const Term& x, Letter depth, const Term& part, Letter own, int64_t start) {
  if (!part.is(Op::slice)) return false;
  const Call slice = part.open();
  return slice.produced[0] == own && slice.numbers[0] == static_cast<double>(start) &&
         2 * x.graph().size(own) == x.graph().size(depth) &&
         slice.operands[0].relabelled(slice.consumed, {depth}) == x;
}

/// x * cosine + concat(-second half, first half) * sine
std::optional<Term> as_rotation(const Term& y) {
  for (const auto& [straight, crossed] : either_way(y, "+")) {
    for (const auto& [partner, sine] : either_way(crossed, "*")) {
      if (!partner.is(Op::concat) || partner->operands.size() != 2) continue;
      const Call halves = partner.open();
      const Letter depth = halves.produced[0];
      const std::vector<Term> negated = operands_of(halves.operands[0], "neg");
      for (const auto& [x, cosine] : either_way(straight, "*")) {
        if (!negated.empty() &&
            is_half_of(x, depth, negated[0], halves.consumed[0], y.graph().size(depth) / 2) &&
            is_half_of(x, depth, halves.operands[1], halves.consumed[1], 0)) {
          return y.graph().make({Op::rotate, Type::f32, {x, cosine, sine}, {depth}, {depth}});
        }
      }
    }
  }
  return {};
}

}  // namespace

void recover_functions(Graph& graph) {
  graph.rewrite([&](Call call, const Node&) {
    Term y = graph.make(std::move(call));
    if (y->type != Type::f32) return y;
    for (const auto recovered : {as_gelu, as_dropout, as_rotation}) {
      if (std::optional<Term> function = recovered(y)) return std::move(*function);
    }
    return y;
  });
}

}  // namespace meshc::importer
