// Compiles candidates, several at a time, for their exact memory and estimated time.
#pragma once

#include "tools/estimate/simulate.h"
#include "tools/plan/space.h"

namespace meshc {

struct Outcome {
  StepTimes times;
  /// The peak that comes nearest to its limit, and that limit.
  int64_t peak, limit;
  bool communicatesTooMuch = false;
  /// Of the compiled programs, kernels included: a measure of what the trial took.
  int64_t ops = 0;

  double fullness() const { return static_cast<double>(peak) / static_cast<double>(limit); }
  bool fits() const { return peak <= limit && !communicatesTooMuch; }
};

class Trials {
 public:
  /// Fixed, so that a search takes the same way on any machine.
  static constexpr size_t kAtOnce = 4;

  Trials(mlir::ModuleOp differentiated, const Options& options, const Hardware& hardware);

  /// Nothing for a candidate that does not compile.
  std::vector<std::optional<Outcome>> run(llvm::ArrayRef<Candidate> candidates);

  /// `--memory-limit`, or else a device's memory.
  int64_t limit(int64_t devices) const;

 private:
  std::optional<Outcome> attempt(const Candidate& candidate) const;

  Options options;
  Hardware hardware;
  std::string bytecode;
};

}  // namespace meshc
