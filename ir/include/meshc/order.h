// Ops that follow the order of a dimension's positions or values. The dimension may be split.
#pragma once

#include "meshc/tensor.h"

namespace meshc {

/// Entry i becomes the sum of entries 0 to i.
Tensor cumsum(Tensor x, const Dim& dim, Where where = Where::current());

/// The first position of the largest entry. NaN counts as infinity, here and in `top_k`.
Tensor argmax(Tensor x, const Dim& dim, Where where = Where::current());

struct TopK {
  Tensor values, indices;
};
/// The largest floats along `dim`, from the largest down along `k`, with equal ones in their order.
TopK top_k(Tensor x, const Dim& dim, const Dim& k, Where where = Where::current());

}  // namespace meshc
