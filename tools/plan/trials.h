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

  double fullness() const { return static_cast<double>(peak) / static_cast<double>(limit); }
  bool fits() const { return peak <= limit && !communicatesTooMuch; }
};

class Trials {
 public:
  /// Fixed, so that a search takes the same way on any machine.
  static constexpr size_t kAtOnce = 4;

  Trials(mlir::ModuleOp differentiated, const Options& options, const Hardware& hardware);
  ~Trials();

  /// Nothing for a candidate that does not compile.
  std::vector<std::optional<Outcome>> run(llvm::ArrayRef<Candidate> candidates);
  /// How many times each candidate is compiled.
  int passes() const;
  /// `--memory-limit`, or else a device's memory.
  int64_t limit(int64_t devices) const;

 private:
  struct Replica;

  std::optional<Outcome> run(const Candidate& candidate, mlir::ModuleOp model) const;

  Options options;
  Hardware hardware;
  std::vector<std::unique_ptr<Replica>> replicas;
};

}  // namespace meshc
