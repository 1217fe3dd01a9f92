// Runs the function `evaluate` over all of its data. All processes make every call.
#pragma once

#include <memory>

#include "runtime/base/files/atomic_file.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// Whether a job may predict rows that it cannot evaluate.
bool only_predicts(const Options& options);

class Evaluator {
 public:
  /// Opens and checks the data, and confirms that all processes have the same.
  Evaluator(const Program& program, const Options& options, World& world);

  const Dataset& data() const { return scored_ ? *scored_ : *predicted_; }
  /// False in a job that only predicts, from data without labels.
  bool can_score() const { return scored_ != nullptr; }

  /// Reads the data without evaluating it, so that a fault ends the job before it has trained.
  void rehearse(Engine& engine) const;
  /// The same in all processes.
  Scores score(Engine& engine) const;
  /// The file of --predict, which process 0 publishes.
  std::unique_ptr<AtomicFile> predict(Engine& engine) const;

 private:
  std::unique_ptr<Dataset> open(Pass pass) const;

  const Function& function_;
  const Options& options_;
  World& world_;
  std::unique_ptr<Dataset> predicted_;  ///< Null without --predict.
  std::unique_ptr<Dataset> scored_;
};

}  // namespace meshc::runtime
