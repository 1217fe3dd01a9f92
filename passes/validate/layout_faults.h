#pragma once

#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "passes/common/renamed_dimensions.h"

namespace meshc {

/// One cause of misfits, as it first shows.
struct LayoutFault {
  Misfit misfit;
  mlir::Operation* op;
  /// The shape of the op's result or, if `amongFactors`, of all the dimensions that meet in it.
  Extents shape;
  bool amongFactors = false;
  /// How many further tensors have the same cause.
  int64_t others = 0;
};

/// In program order. Dimensions that `padding` grows count at their padded sizes.
std::vector<LayoutFault> findLayoutFaults(mlir::Operation* scope, const Layout& layout,
                                          const named::Padding& padding = {});

/// The least size that `layout` divides under each of the names of `dim`.
int64_t waysOfAll(const RenamedDimensions& renamed, const DimensionKey& dim, const Layout& layout);

/// The sizes that make `layout` divide the dimensions `names`, a pipeline's layers, and those
/// renamed to or from them within `scope`, a function or a whole program.
named::Padding planPadding(mlir::Operation* scope, const Layout& layout,
                           llvm::ArrayRef<std::string> names);

/// Makes each op ignore the padding, or records in `padding` why it cannot.
void excludePadding(named::FunctionOp function, named::Padding& padding);

}  // namespace meshc
