// Shifts and reductions do all the work, so a split dimension is never gathered.

#include "meshc/order.h"

#include <cmath>

namespace meshc {
namespace {

/// Each entry of the result is two more reductions in the program.
constexpr int64_t kMaxTopK = 256;

Tensor ranked(Tensor x) {
  return x.dtype() == DType::f32 ? where(!(x <= INFINITY), INFINITY, stop_gradient(x)) : x;
}

Tensor first_where(Tensor condition, const Dim& dim) {
  return min(where(condition, iota(dim), dim.size), dim);
}

}  // namespace

Tensor cumsum(Tensor x, const Dim& dim, Where where) {
  const Caller caller(where);
  x += shift(x, dim, 1);
  for (int64_t span = 2; span < dim.size; span *= 2) x += shift(x, dim, span);
  return x;
}

Tensor argmax(Tensor x, const Dim& dim, Where where) {
  const Caller caller(where);
  const Tensor scores = ranked(x);
  return first_where(scores == max(scores, dim), dim);
}

TopK top_k(Tensor x, const Dim& dim, const Dim& k, Where here) {
  const Caller caller(here);
  require(x.dtype() == DType::f32, "top_k needs f32; convert the tensor with cast(x, DType::f32)");
  require(k.size <= std::min(dim.size, kMaxTopK),
          "top_k takes " + std::to_string(k.size) + " of " + std::to_string(dim.size) +
              " entries; it can take no more than there are, and the limit is " +
              std::to_string(kMaxTopK));
  const Tensor scores = ranked(x);
  Tensor best = constant(INFINITY), position = constant(-1, {}, DType::i32), indices = position;
  for (int64_t i = 0; i < k.size; ++i) {
    const Tensor left = scores < best || (scores == best && iota(dim) > position);
    best = max(where(left, scores, -INFINITY), dim);
    position = first_where(left && scores == best, dim);
    indices = where(iota(k) == i, position, indices);
  }
  Shape shape = position.shape();
  shape.push_back(k);
  indices = broadcast(indices, shape);
  return {broadcast(gather(x, indices, dim), shape), indices};
}

}  // namespace meshc
