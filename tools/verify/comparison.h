// How far a layout's results may lie from one device's.
#pragma once

#include "ir/named/ops.h"
#include "meshc/check.h"
#include "tools/verify/trial.h"

namespace meshc {

class Comparer {
 public:
  /// Both results are of `program`, and outlive this.
  Comparer(named::ProgramOp program, const Results& actual, const Results& expected);

  /// Also allows what `perturbed` shows that rounding can do to the expected results, as it can at
  /// ReLU's kink or in a choice of experts.
  void allowFor(const Results& perturbed);

  /// For the first gradient, loss, metric and prediction that depart.
  std::vector<Diagnostic> departures() const;
  std::string describeAgreement() const;

 private:
  /// Between two tensors: the largest difference of entries, and the root of the mean square.
  struct Distance {
    double largest = 0, typical = 0;
  };
  struct Quantity {
    enum class Kind : uint8_t { Gradient, Loss, Metric, Prediction, PredictedIds };
    Kind kind;
    std::string name;
    mlir::Location location;
    std::function<std::vector<double>(const Results&)> read;
    double tolerance = 0;
    Distance error, noise;

    /// The share of what is allowed that the error uses.
    double usage() const;
  };

  static Distance distance(llvm::ArrayRef<double> x, llvm::ArrayRef<double> y);
  Diagnostic describe(const Quantity& quantity) const;

  const Results &actual, &expected;
  std::vector<Quantity> quantities;
  bool allowsNoise = false;
};

}  // namespace meshc
