// The command line.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace meshc {

using Arguments = std::vector<std::string>;

struct Options {
  enum class Command : uint8_t { Check, Build, Verify, Plan, Report, Import, Calibrate, Layout };

  Command command = Command::Check;
  std::string model;
  /// What the executable is for.
  std::string purpose = "train";
  int64_t beams = 1;
  /// Of `mesh` and `devices`, only the one given later is set.
  std::optional<std::string> mesh, layout;
  std::optional<int64_t> devices;
  int64_t modelParallelism = 1;
  std::string config, schema;
  std::vector<std::string> set, pad, features;
  std::optional<int64_t> evalBatch;
  bool pack = false;
  std::vector<std::string> freeze, lrScale, decayScale, loraTargets;
  int64_t lora = 0;
  double loraAlpha = 8, loraDropout = 0;
  std::string optimizer = "adamw", target = "cpu", arch;
  std::string precision = "f32", reducePrecision = "f32";
  int64_t microbatches = 1, interleave = 1, zero = 0;
  std::string recompute = "none";
  std::optional<int64_t> memoryLimit, communicationLimit;
  std::optional<std::string> hardware;
  /// How many plans to list.
  int64_t top = 3;
  bool strict = false;
  std::string format = "text", emit = "exe", output, depfile, shape;
  /// What `verify` trains on.
  std::vector<std::string> data{"synthetic"};
  std::string init;
  int64_t steps = 3;

  /// What these were parsed from, the command first.
  Arguments arguments;
  /// The options among them, as in "--zero".
  std::set<std::string> given;
  /// Where they were written, if not on the command line.
  std::string source;

  bool trains() const { return purpose == "train"; }
  bool predicts() const { return purpose == "predict"; }
  bool generates() const { return purpose == "generate"; }
  /// These options, with `more` at the end of the command line.
  Options with(const Arguments& more) const;
  /// As in "--mesh", or "mesh in layouts.toml".
  std::string originOf(const std::string& option) const;
};

/// Its text is the help, or the version.
struct HelpRequest : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// Throws std::invalid_argument for wrong usage, or HelpRequest.
Options parseOptions(const Arguments& arguments);

}  // namespace meshc
