// When a job evaluates, and which result ends it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// What one evaluation found. A metric that nothing counted towards is NaN.
struct Scores {
  struct Score {
    std::string name;
    double value;
    Better better;
  };
  int64_t examples;
  std::vector<Score> metrics;  ///< The loss first.

  double operator[](const std::string& name) const;
};

struct Goal {
  std::string metric;
  double value;
  Better better;

  /// Of METRIC=VALUE, METRIC>=VALUE or METRIC<=VALUE. The first leaves the direction unknown.
  static std::optional<Goal> parse(const std::string& text);
  std::string text() const;
  bool is_met_by(const Scores& scores) const;
};

struct EvaluationPlan {
  /// Of --eval-data.
  std::vector<std::string> paths;
  /// 0 is never.
  int64_t every_steps = 0, every_samples = 0;
  /// The first evaluation by samples; 0 means after `every_samples`.
  int64_t first_samples = 0;
  std::optional<Goal> goal;
  std::string predict;

  /// Whether one follows `step`, apart from that at the end.
  bool is_due(int64_t step, int64_t batch) const;
};

}  // namespace meshc::runtime
