// What convolutions and pools share.
#pragma once

#include "ir/named/ops.h"

namespace meshc::named {

inline constexpr size_t kMostWindows = 3;

using WindowList = llvm::SmallVector<WindowAttr, kMostWindows>;

inline WindowList windowsIn(mlir::ArrayAttr windows) {
  return llvm::to_vector<kMostWindows>(windows.getAsRange<WindowAttr>());
}
mlir::ArrayAttr listOf(llvm::ArrayRef<WindowAttr> windows);

/// The dimensions of `x` that `windows` slide along, in their order.
Dims spaceOf(mlir::Value x, llvm::ArrayRef<WindowAttr> windows);
/// Of a window's taps together.
int64_t countTaps(llvm::ArrayRef<WindowAttr> windows);

/// A rule in which the op reads `input` through `windows` to write `output`, or the reverse.
ShardingRule windowRule(llvm::ArrayRef<WindowAttr> windows, mlir::Value input, mlir::Value output,
                        bool transposed);

mlir::LogicalResult verifyWindows(mlir::Operation* op, llvm::ArrayRef<WindowAttr> windows,
                                  mlir::Value input, mlir::Value output);

/// The kernels' `WindowShape`, for `batch` images.
Fields fieldsOf(llvm::ArrayRef<WindowAttr> windows, int64_t batch, mlir::Value input,
                mlir::Value output);

}  // namespace meshc::named
