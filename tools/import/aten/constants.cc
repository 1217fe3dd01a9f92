#include "tools/import/aten/constants.h"

#include <algorithm>
#include <cmath>

namespace meshc::importer {
namespace {

using Floats = std::vector<float>;

std::optional<Term> arithmetic_series(Graph& graph, const Floats& values, Letter letter,
                                      Type type) {
  const float step = values[1] - values[0];
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != values[0] + (step * static_cast<float>(i))) return std::nullopt;
  }
  const Type numeric = std::max(type, Type::i32);
  return cast(cast(iota(graph, letter), numeric) * step + values[0], type);
}

/// As rotary frequencies are, to the rounding with which PyTorch computed them.
std::optional<Term> geometric_series(Graph& graph, const Floats& values, Letter letter) {
  constexpr double kRounding = 1e-6;
  const double rate =
      std::log(double{values.back()} / values[0]) / static_cast<double>(values.size() - 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const double ratio = values[i] / (values[0] * std::exp(rate * static_cast<double>(i)));
    if (!(std::abs(ratio - 1) < kRounding)) return std::nullopt;
  }
  graph.fitted.insert(rate);
  return values[0] * pointwise("exp", {cast(iota(graph, letter), Type::f32) * rate});
}

/// One value on a run of diagonals, and another elsewhere.
std::optional<Term> band(Graph& graph, const Floats& values, Letter row, Letter column, Type type) {
  const int64_t rows = graph.size(row), columns = graph.size(column);
  const auto diagonal = [&](int64_t d) { return d < 0 ? values[-d * columns] : values[d]; };
  int64_t low = 0, high = 0;
  while (low > 1 - rows && diagonal(low - 1) == values[0]) --low;
  while (high < columns - 1 && diagonal(high + 1) == values[0]) ++high;
  const float outside = diagonal(high < columns - 1 ? columns - 1 : 1 - rows);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t d = (i % columns) - (i / columns);
    if (values[i] != (d >= low && d <= high ? values[0] : outside)) return std::nullopt;
  }
  const Term offset = iota(graph, column) - iota(graph, row);
  Term inside = literal(graph, 1, Type::boolean);
  if (high < columns - 1) inside = pointwise("<=", {offset, high});
  if (low > 1 - rows) inside = pointwise("&&", {inside, pointwise(">=", {offset, low})});
  if (values[0] == 1 && outside == 0) return cast(inside, type);
  if (values[0] == 0 && outside == 1) return cast(pointwise("!", {inside}), type);
  return where(inside, literal(graph, values[0], type), outside);
}

}  // namespace

std::optional<Term> closed_form(Graph& graph, const Floats& values, const Letters& axes, Type type,
                                bool is_fixed) {
  if (std::ranges::adjacent_find(values, std::not_equal_to()) == values.end()) {
    if (!is_fixed && !values.empty()) return std::nullopt;
    return literal(graph, values.empty() ? 0 : values[0], type);
  }
  Letters real = axes;
  std::erase_if(real, [&](Letter letter) { return graph.size(letter) == 1; });
  if (real.size() == 2) return band(graph, values, real[0], real[1], type);
  // Any two numbers are a series.
  if (real.size() != 1 || (values.size() == 2 && !is_fixed)) return std::nullopt;
  const std::optional<Term> series = arithmetic_series(graph, values, real[0], type);
  return series || type != Type::f32 ? series : geometric_series(graph, values, real[0]);
}

}  // namespace meshc::importer
