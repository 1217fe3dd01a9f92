#pragma once

#include "mlir/IR/Builders.h"

namespace meshc {

/// `random_uniform(random_stream(key, id), index)` of kernels/random.h, in `arith` ops. The key is
/// a scalar, and the index a scalar or a vector.
mlir::Value buildRandomUniform(mlir::ImplicitLocOpBuilder& b, mlir::Value key, uint64_t id,
                               mlir::Value index);

}  // namespace meshc
