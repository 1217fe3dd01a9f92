// What a `LibraryCall` tells the cost model and the code generator.
#pragma once

#include <cmath>
#include <variant>

#include "ir/named/types.h"

namespace meshc::named {

struct Work {
  enum class Kind : uint8_t { Product, Attention, Loop };
  Kind kind;
  /// FLOPs, or a loop's simple operations.
  double operations;
  double bytes;
  bool isNarrow = false;
  /// Of a product: its rows miss the target's `product_alignment`.
  bool isMisaligned = false;
  /// On a GPU, how many parts of it can run side by side.
  double blocks = INFINITY;
};

/// `numElements` for all the dimensions that meet in an op, whose product may pass 2^63.
double entriesOf(DimsRef dims);
double bytesOf(mlir::ValueRange tensors);
/// Of its operands and results.
double bytesOf(mlir::Operation* op);

struct Field;
/// A struct of `kernels/shapes.h`, with its fields in their order. Those left out are zero.
using Fields = std::vector<Field>;

/// Points `skipped` elements into a tensor. It is null if that is.
struct Pointer {
  mlir::Value tensor;
  int64_t skipped = 0;
};

struct Enumerator {
  llvm::StringRef type, name;
};

Enumerator precisionOf(mlir::Value tensor);

using Argument =
    std::variant<bool, int64_t, float, Enumerator, Pointer, llvm::SmallVector<int64_t>, Fields>;

struct Field {
  llvm::StringRef name;
  Argument value;
};

/// The call `device.kernel(shape, arguments...)` of the host program.
struct Call {
  llvm::StringRef kernel;
  /// If this names a list of the runtime's `Program`, the shape goes there, so that a device can
  /// prepare for it at start-up, and the call passes its position.
  llvm::StringRef list;
  Fields shape;
  std::vector<Argument> arguments;

  /// The template arguments for a target that compiles the kernel for each kind of call, and the
  /// function with which it tests that kernel at start-up.
  struct Specialization {
    mlir::Type element;
    llvm::StringRef kindType;
    Fields kind;
    llvm::StringRef selfCheck;
  };
  std::optional<Specialization> specialization;
};

using Alignments = llvm::function_ref<int64_t(mlir::Value)>;

/// A GPU's thread moves at most this many bytes at a time.
inline constexpr int64_t kWidestAccess = 16;

}  // namespace meshc::named
