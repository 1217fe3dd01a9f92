// `meshc check` as a function, for a program or test that links libmeshc.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace meshc {

/// Appending `args` to the same arguments makes the check pass.
struct Fix {
  std::string description;
  std::vector<std::string> args;
};

struct Diagnostic {
  enum class Severity : uint8_t { error, warning };

  /// Stable: see docs/reference/diagnostics.md.
  std::string code;
  std::string message;
  std::vector<std::string> notes;
  Severity severity = Severity::error;
  /// Lines and columns count from 1; 0 means unknown.
  std::string file;
  int64_t line = 0, column = 0;
  /// The source line or the argument at fault, which `column` points into.
  std::string excerpt;
  std::vector<Fix> fixes;
};

/// What one training step costs each device.
struct Costs {
  /// In bytes. The kinds share memory over time, so `peak` may be below their sum.
  struct Memory {
    int64_t parameters, gradients, optimizer, activations, workspace, peak;
    /// What generating keeps of earlier positions.
    int64_t cache = 0;
  };
  /// `count` calls, with `elements` and `bytes` entering each.
  struct Collective {
    std::string kind;
    std::vector<std::string> axes;
    int64_t elements, bytes, count;
  };
  /// By the cost model, on `hardware`, whose kind is `target`. The last three add up to the step.
  struct Estimate {
    std::string hardware, target;
    double step_seconds, mfu;
    double compute_seconds, communication_seconds, bubble_seconds;
  };

  std::string target, layout;
  std::vector<std::pair<std::string, int64_t>> mesh;
  /// Of the whole model.
  int64_t parameters;
  Memory memory;
  std::vector<Collective> collectives;
  /// Only with `--hardware`.
  std::optional<Estimate> estimate;
  /// The bytes by which moving work beside exchanges was allowed to raise the peak.
  int64_t overlap_budget = 0;

  /// All that enters the collectives.
  int64_t bytes_communicated() const;
};

struct Report {
  /// The manifest entry's, or else the model's.
  std::string name;
  std::vector<Diagnostic> diagnostics;
  /// Absent if the layout is not valid.
  std::optional<Costs> costs;

  bool ok() const;
};

/// Takes what follows `meshc check` for one model, which may also be named by its MESHC_MODEL in
/// the calling program. Throws std::invalid_argument for wrong usage.
Report check(const std::vector<std::string>& arguments);

/// The diagnostics, as `meshc check` prints them.
std::ostream& operator<<(std::ostream& out, const Report& report);

}  // namespace meshc
