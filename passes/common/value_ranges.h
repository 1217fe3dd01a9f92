// Bounds on the entries of integer and boolean tensors.
#pragma once

#include <cmath>

#include "ir/named/ops.h"

namespace meshc {

struct Bounds {
  double least = -INFINITY, most = INFINITY;

  static Bounds exactly(double number) { return {number, number}; }
  bool is(double number) const { return least == number && most == number; }
};

class ValueRanges {
 public:
  /// All entries of `value` are taken to be `number`.
  void assume(mlir::Value value, double number) {
    if (value) known[value] = Bounds::exactly(number);
  }
  Bounds of(mlir::Value value);
  /// Of each entry less its position along `dim`.
  Bounds pastPosition(mlir::Value value, mlir::StringAttr dim);

 private:
  Bounds compute(mlir::Operation* op);

  llvm::DenseMap<mlir::Value, Bounds> known;
};

}  // namespace meshc
