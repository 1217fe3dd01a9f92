// A sum of many terms is a tree of additions of one type.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The terms of the tree that ends in `root`, from left to right; none if the tree goes on.
llvm::SmallVector<mlir::Value> termsOfSum(named::AddOp root);

/// `terms` must not be empty.
named::Expr addUp(named::Builder& b, llvm::ArrayRef<mlir::Value> terms);

}  // namespace meshc
