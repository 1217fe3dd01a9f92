// Attention as kernels/shapes.h defines it.
#pragma once

#include "kernels/cuda/attention/general_backward.cuh"
#include "kernels/cuda/attention/general_forward.cuh"

namespace meshc::kernels::cuda {

template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t attention(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                                    Float* out, float* lse, cudaStream_t stream) {
  return general_attention(shape, inputs, out, lse, stream);
}

template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t attention_gradient(const Attention& shape,
                                             const AttentionInputsOf<Float>& inputs,
                                             const AttentionGradientsOf<Float>& gradients,
                                             cudaStream_t stream) {
  return general_attention_gradient<kKind.d_bias>(shape, inputs, gradients, stream);
}

/// Every kind takes the general kernels so far, which leaves nothing to compare.
template <class Float, AttentionKind kKind>
void check_attention(cudaStream_t /*stream*/) {}

}  // namespace meshc::kernels::cuda
