// Runs of a compiled model, for `meshc verify`. All functions throw Failure.
#pragma once

#include <map>

#include "ir/named/ops.h"
#include "tools/base/files.h"
#include "tools/options/options.h"

namespace meshc {

/// What a few steps and an evaluation of the initial weights came to.
struct Results {
  std::vector<double> losses;
  /// A metric that is not finite is NaN.
  std::map<std::string, double> metrics;
  /// The first step's, by stored name.
  std::map<std::string, std::vector<float>> gradients;
  /// Of an executable that predicts or generates, by name.
  std::map<std::string, std::vector<float>> predictions;
  std::map<std::string, std::vector<int32_t>> predictedIds;
};

/// Makes `folder` one for --init, since an executable that does not train draws no weights itself.
void writeInitialWeights(named::ProgramOp program, const std::string& folder);

class Trial {
 public:
  /// Builds the executable. It evaluates, predicts or decodes `rows` rows, if that is not 0.
  Trial(mlir::ModuleOp module, Options options, int64_t rows, std::string name);

  Results run() const;
  /// Trains on the data's rows as they come.
  Results runInOrder() const { return runFrom(options.init, {"--no-shuffle"}); }
  /// With each initial weight changed by that share of itself, up or down as `seed` decides.
  Results runPerturbed(double share, uint64_t seed) const;

 private:
  Results predict() const;
  Results generate() const;
  Results runFrom(const std::string& weights, const Arguments& more = {}) const;
  void execute(const std::string& weights, Arguments arguments) const;

  Options options;
  int64_t rows;
  std::string name;
  ScratchFolder folder;
};

}  // namespace meshc
