// A plain attention, as another library's kernels take it.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>

#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

/// One `T` for each tensor. Going forward, there are only those up to `lse`.
template <class T>
struct PerTensor {
  static constexpr size_t kCount = 9, kForward = 5;

  std::array<T, kCount> all() const { return {q, k, v, out, lse, d_out, d_q, d_k, d_v}; }

  T q, k, v, out, lse, d_out, d_q, d_k, d_v;
};

/// The call writes those that are its results.
using PlainTensors = PerTensor<const void*>;

template <class Float>
PlainTensors plain_tensors(const AttentionInputsOf<Float>& in, const Float* out, const float* lse) {
  return {in.q, in.k, in.v, out, lse};
}

template <class Float>
PlainTensors plain_tensors(const AttentionInputsOf<Float>& in,
                           const AttentionGradientsOf<Float>& of) {
  return {in.q, in.k, in.v, of.out, of.lse, of.d_out, of.d_q, of.d_k, of.d_v};
}

/// Queues the call with that workspace, or returns false. It goes backward if the shape has one.
using OtherAttention =
    std::function<bool(const Attention&, const PlainTensors&, std::span<std::byte> workspace)>;

}  // namespace meshc::kernels::cuda
