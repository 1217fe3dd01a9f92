// Runs the evaluation program over all of its data. All processes make every call.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/device/device_threads.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// Whether a job may predict rows that it cannot evaluate.
bool only_predicts(const Options& options);
/// Throws if the last batch would need padding rows that the model cannot keep out.
void check_padding_rows(const Evaluation& evaluation, const Dataset& data);

class Evaluator {
 public:
  /// Opens and checks the data, and confirms that all processes have the same.
  Evaluator(const Program& program, const Options& options, World& world);

  const Dataset& data() const { return scored_ ? *scored_ : *predicted_; }
  /// False in a job that only predicts, from data without labels.
  bool can_score() const { return scored_ != nullptr; }

  /// Reads the data without evaluating it, so that a fault ends the job before it has trained.
  void rehearse(DeviceThreads& devices) const;
  /// The same in all processes.
  Scores score(DeviceThreads& devices) const;
  /// The file of --predict, which process 0 publishes.
  std::unique_ptr<AtomicFile> predict(DeviceThreads& devices) const;

 private:
  /// The batch's examples are the rows from `first` on.
  struct Batch {
    int64_t first, examples;
  };
  using Collect = std::function<void(const Batch&, int rank, Device&)>;

  std::unique_ptr<Dataset> open(Pass pass) const;
  void run(const Dataset& data, DeviceThreads& devices, const Collect& collect) const;

  const Evaluation& evaluation_;
  const Options& options_;
  World& world_;
  /// As a `Feeder` sees the evaluation: only its mesh and inputs.
  Program fed_;
  std::unique_ptr<Dataset> predicted_;  ///< Null without --predict.
  std::unique_ptr<Dataset> scored_;
};

}  // namespace meshc::runtime
