// The entry points for f32 alone.
#pragma once

#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/product.cuh"

namespace meshc::kernels::cuda {

[[nodiscard]] inline cudaError_t attention(const Attention& shape, const AttentionInputs& inputs,
                                           float* out, float* lse, cudaStream_t stream) {
  return general_attention(shape, inputs, out, lse, stream);
}

[[nodiscard]] inline cudaError_t attention_gradient(const Attention& shape,
                                                    const AttentionInputs& inputs,
                                                    const AttentionGradients& gradients,
                                                    cudaStream_t stream) {
  return general_attention_gradient<true>(shape, inputs, gradients, stream);
}

[[nodiscard]] inline cudaError_t product(const Product& shape, const float* a, const float* b,
                                         float* c, cudaStream_t stream) {
  return product<float, float>(shape, a, b, c, nullptr, stream);
}

}  // namespace meshc::kernels::cuda
