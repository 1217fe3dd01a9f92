// The mesh and rules that the options ask for, and `meshc layout`.
#pragma once

#include "ir/layout/layout.h"
#include "meshc/check.h"
#include "tools/options/options.h"

namespace meshc {

/// These throw Failure, and give nothing if the options leave the choice to the model.
std::optional<Extents> requestedMesh(const Options& options);
std::optional<Rules> requestedRules(const Options& options);

inline constexpr const char* kBatchAxis = "batch";
inline constexpr const char* kModelAxis = "model";
/// The mesh batch:N/M,model:M, without dimensions of size 1.
Extents standardMesh(int64_t devices, int64_t modelParallelism);

/// Where one tensor lies.
struct TensorPlacement {
  static constexpr int64_t kMaxDevicesListed = 1024;

  std::string description;
  std::vector<int64_t> sliceShape;
  /// For each device, unless there are too many.
  std::vector<std::vector<int64_t>> sliceBegins;
};

/// Nothing if `report` gains an error.
std::optional<TensorPlacement> placeTensor(const Options& options, Report& report);

}  // namespace meshc
