// An evaluation's last batch may have fewer examples than rows. The other rows are fillers.
#pragma once

#include "ir/named/examples.h"

namespace meshc {

/// The share of a batch's rows that are examples.
named::Expr exampleShare(named::Builder& b, named::DimsRef examples);

/// Leaves the fillers out of every reduction over the examples, and scales each such sum, but for
/// those of `unscaled`, up to a full batch, so that a mean is that of the examples. Marks the
/// program if some op mixes rows in another way.
void excludeFillers(named::ProgramOp program, const llvm::DenseSet<mlir::Value>& unscaled);

}  // namespace meshc
