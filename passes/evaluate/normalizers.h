#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// `x`, as its mean over the batches, each weighed by its rows.
named::Expr averageOverBatches(named::Expr x);

/// Mends two divisors that do not mean over the whole data what they mean in a batch:
/// - one that counts pairs of rows, since only the pairs within each batch were summed;
/// - a plain number that stands for the size of a batch which the model cannot change.
void matchNormalizers(named::FunctionOp function);

}  // namespace meshc
