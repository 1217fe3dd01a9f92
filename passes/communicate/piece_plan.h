// Which ops beside a collective can work piece by piece, and what that would save.
#pragma once

#include "passes/common/nominal_costs.h"

namespace meshc {

/// `dim` consists of `outer` stretches, and each piece takes its share of each. A gather's pieces
/// are cut so, as every member sends one.
struct Cut {
  mlir::StringAttr dim;
  int64_t outer = 1;

  bool operator==(const Cut&) const = default;
};

struct PiecePlan {
  struct Cuts {
    Cut operands, result;
  };

  int64_t pieces;
  /// In their block's order: collectives, products, and what lies between them.
  llvm::MapVector<mlir::Operation*, Cuts> ops;
  /// The nominal time that is hidden, less what the pieces cost.
  double gain = 0;
  /// Of the copies that cut and join.
  int64_t copiedBytes = 0;
};

/// How the result is cut if `op` can work on pieces of its operands, or with `backward` the
/// reverse.
std::optional<Cut> cutThrough(mlir::Operation* op, Cut cut, int64_t pieces, bool backward = false);

struct PieceContext {
  NominalCosts costs;
  llvm::DenseSet<mlir::Value> gradients;
  /// These stay whole.
  llvm::DenseSet<mlir::Operation*> excluded;
};

/// The plan that gains most, if any gains.
std::optional<PiecePlan> planPieces(mlir::Operation* collective, const PieceContext& context);

}  // namespace meshc
