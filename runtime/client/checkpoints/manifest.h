// A checkpoint's checkpoint.json: all of the job's state that is not a tensor.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "runtime/base/error.h"
#include "runtime/base/together.h"

namespace meshc::runtime {

inline constexpr const char* kManifestFile = "checkpoint.json";

/// The checkpoint may well be whole, but it is not for this job, so no older one is tried.
struct Refusal : Error {
  using Error::Error;
};

struct Manifest {
  int64_t step;
  /// Rows of the data's stream that have been taken.
  int64_t data_position;
  /// Epochs that start before this position keep the order of meshc 0.1.0, whose checkpoints lack
  /// this key, so that none repeats or misses a row.
  int64_t unstratified_until;
  float loss_scale;
  int64_t loss_scale_streak;
  Facts model, experiment;
  /// Of the frozen weights, if the checkpoint leaves them out.
  Facts base;
  /// Of the checkpoint's other files, by name.
  std::map<std::string, uint64_t> checksums;
};

/// The object, with the checksum of its other keys in place of any that it has.
std::string text_with_checksum(nlohmann::json object);

/// It carries the format's version, and a checksum of its own.
std::string manifest_text(const Manifest& manifest);

/// Throws a `Refusal` for another format, and an `Error` for damage. `path` is for the message.
Manifest parse_manifest(std::string_view text, const std::string& path);

}  // namespace meshc::runtime
