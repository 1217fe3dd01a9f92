// What the passes ask of an op. Each family of ops answers in its own file.
#pragma once

#include "ir/named/builder.h"
#include "ir/named/library_call.h"

namespace meshc::named {

class LocalBuilder;
class Padding;

/// A factor along which position o of the result reads `span` positions of an operand, from
/// o * stride - padding on. If it is `transposed`, each position of the operand reaches those.
struct WindowFactor {
  Dimension read, written;
  int64_t stride = 1, span = 1, padding = 0;
  bool transposed = false;
};

/// The names of an op's dimensions are its factors. One that is not listed passes through.
struct ShardingRule {
  /// The dimensions that meet in the op, and so need a legal layout together.
  Dims factors;
  /// Each device's results are partial over these, and combine by `combiner`.
  Dims reduced;
  Reduction combiner = Reduction::sum;
  /// These cannot be split.
  Dims whole;
  /// It finds entries along these by their positions, so a device's share must be one run of them.
  Dims ordered;
  /// A device gets what these read past its slice as a `Halo`.
  llvm::SmallVector<WindowFactor, 1> windows;

  void add(const WindowFactor& window) {
    windows.push_back(window);
    ordered.append({window.read, window.written});
  }
};

ShardingRule passThroughRule(mlir::Operation* op);
llvm::SmallVector<mlir::Value> buildLocalByRule(LocalBuilder& b, mlir::Operation* op,
                                                mlir::ValueRange operands);
void excludePaddingByRule(Padding& padding, mlir::Operation* op);

/// Of an op through which no gradient passes.
template <class Op>
class ZeroDerivative : public mlir::OpTrait::TraitBase<Op, ZeroDerivative> {};

/// Of an op that makes each entry from the operands' entries at its position.
template <class Op>
class Entrywise : public mlir::OpTrait::TraitBase<Op, Entrywise> {};

/// Of an op that takes many instructions for each element.
template <class Op>
class Transcendental : public mlir::OpTrait::TraitBase<Op, Transcendental> {};

/// Builds scalar code at one position of a loop kernel.
class ElementBuilder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~ElementBuilder() = default;

  /// The element of `tensor` at this position. Any float comes as an f32.
  virtual mlir::Value element(mlir::Value tensor) = 0;
  /// This position along `dim`, as an `index`.
  virtual mlir::Value position(mlir::StringAttr dim) = 0;
  /// The element of `tensor` at `index - before` along `dim`, or 0 if that is outside it.
  virtual mlir::Value elementAt(mlir::Value tensor, mlir::StringAttr dim, mlir::Value index,
                                int64_t before) = 0;
  /// The uniform number in [0, 1) at `index` of stream `id` under `key`.
  virtual mlir::Value random(mlir::Value key, mlir::Value index, uint64_t id) = 0;
};

/// An `arith.constant` of a float, integer or index type.
mlir::Value scalarConstant(mlir::ImplicitLocOpBuilder& b, mlir::Type type, double value);

}  // namespace meshc::named

#include "ir/named/interfaces.h.inc"
