#include "ir/dialects.h"

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace meshc {

mlir::DialectRegistry programDialects() {
  mlir::DialectRegistry registry;
  registry.insert<named::NamedDialect, spmd::SpmdDialect, loop::LoopDialect,
                  mlir::arith::ArithDialect, mlir::math::MathDialect>();
  return registry;
}

}  // namespace meshc
