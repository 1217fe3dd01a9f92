// Functions that are written in the language itself.

#include <cfloat>
#include <numbers>

#include "meshc/tensor.h"

namespace meshc {
namespace {

/// The largest entry, which keeps exp from overflowing and cancels from result and gradient.
Tensor peak(Tensor x, const Over& dims) { return stop_gradient(maximum(max(x, dims), -FLT_MAX)); }

}  // namespace

Tensor gelu(Tensor x, Where where) {
  const Caller caller(where);
  return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

Tensor is_finite(Tensor x, Where where) {
  const Caller caller(where);
  return abs(x) <= FLT_MAX;
}

Tensor reciprocal(Tensor x, Where where) {
  const Caller caller(where);
  return 1 / x;
}

Tensor relu(Tensor x, Where here) {
  const Caller caller(here);
  return where(x <= 0, 0, x);
}

Tensor sign(Tensor x, Where where) {
  const Caller caller(where);
  return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Tensor silu(Tensor x, Where where) {
  const Caller caller(where);
  return x * sigmoid(x);
}

Tensor softplus(Tensor x, Where where) {
  const Caller caller(where);
  return maximum(x, 0) + log1p(exp(-abs(x)));
}

Tensor square(Tensor x, Where where) {
  const Caller caller(where);
  return x * x;
}

Tensor softmax(Tensor x, const Over& dims, Where where) {
  const Caller caller(where);
  const Tensor weights = exp(x - peak(x, dims));
  return weights / sum(weights, dims);
}

Tensor log_softmax(Tensor x, const Over& dims, Where where) {
  const Caller caller(where);
  const Tensor shifted = x - peak(x, dims);
  return shifted - log(sum(exp(shifted), dims));
}

Tensor slice_at(Tensor x, const Dim& dim, int64_t index, Where where) {
  const Caller caller(where);
  Shape rest = x.shape();
  std::erase(rest, dim);
  return reshape(slice(x, dim, index, 1), rest);
}

}  // namespace meshc
