// The file of --predict. All processes write their shares as safetensors; for JSON Lines, process 0
// then prints that file.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/mesh.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/world.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

class PredictionFile {
 public:
  /// All processes call this and `finish`.
  PredictionFile(const Evaluation& evaluation, const Mesh& mesh, const Dataset& data,
                 std::string path, World& world);

  /// From the thread of each device, once it has evaluated the `examples` rows from `first` on.
  void write_share(int64_t first, int64_t examples, int rank, Device& device) const;
  /// What process 0 publishes.
  std::unique_ptr<AtomicFile> finish();

 private:
  std::unique_ptr<AtomicFile> print() const;

  const Evaluation& evaluation_;
  std::vector<Prediction> predictions_;  ///< Those whose inputs the data has.
  const Mesh& mesh_;
  const Dataset& data_;
  std::string path_;
  World& world_;
  SafetensorsLayout layout_;
  std::unique_ptr<AtomicFile> tensors_;
};

}  // namespace meshc::runtime
