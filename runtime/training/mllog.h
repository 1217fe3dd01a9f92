// The :::MLLOG lines of an MLPerf training run, on standard output.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>

#include "runtime/training/options.h"

namespace meshc::runtime {

/// Does nothing without --mllog, and in every process but the first.
class Mllog {
 public:
  /// Logs the settings, and the start of initialization.
  Mllog(const Program& program, const Options& options, const World& world);

  void start_run(int64_t step) const;
  void start_evaluation(int64_t step) const;
  void end_evaluation(int64_t step, const Scores& scores) const;
  void end_run(int64_t step, int64_t evaluated, bool is_success) const;

 private:
  /// `value` is JSON, and `metadata` further members of an object, each after a comma.
  void log(std::string_view type, std::string_view key, std::string_view value,
           std::string_view metadata = {},
           std::source_location where = std::source_location::current()) const;
  std::string position(int64_t step) const;

  const Options& options_;
  bool is_on_;
  int64_t batch_;
};

}  // namespace meshc::runtime
