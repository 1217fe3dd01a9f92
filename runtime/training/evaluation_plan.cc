#include "runtime/training/evaluation_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "runtime/base/numbers.h"

namespace meshc::runtime {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace

double Scores::operator[](const std::string& name) const {
  const auto found = std::ranges::find(metrics, name, &Score::name);
  return found == metrics.end() ? NAN : found->value;
}

std::optional<Goal> Goal::parse(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return std::nullopt;
  std::string_view name = trimmed(std::string_view(text).substr(0, equals));
  const std::string_view number = trimmed(std::string_view(text).substr(equals + 1));
  Better better = Better::unknown;
  if (name.ends_with('<') || name.ends_with('>')) {
    better = name.ends_with('<') ? Better::lower : Better::higher;
    name = trimmed(name.substr(0, name.size() - 1));
  }
  const std::optional<double> value = parse_number<double>(number);
  if (!value || !std::isfinite(*value)) return std::nullopt;
  return Goal{std::string(name), *value, better};
}

std::string Goal::text() const {
  return fmt::format("{} {} {}", metric, better == Better::lower ? "<=" : ">=", value);
}

bool Goal::is_met_by(const Scores& scores) const {
  return better == Better::lower ? scores[metric] <= value : scores[metric] >= value;
}

bool EvaluationPlan::is_due(int64_t step, int64_t batch) const {
  if (every_steps > 0 && step % every_steps == 0) return true;
  if (every_samples == 0) return false;
  const int64_t first = first_samples > 0 ? first_samples : every_samples;
  const auto marks_passed = [&](int64_t samples) {
    return samples < first ? 0 : 1 + (samples - first) / every_samples;
  };
  return marks_passed(step * batch) > marks_passed((step - 1) * batch);
}

}  // namespace meshc::runtime
