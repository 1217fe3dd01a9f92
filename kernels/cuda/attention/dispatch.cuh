// Attention as kernels/shapes.h defines it: on tensor cores where they apply, else in plain f32.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "kernels/cuda/attention/general_backward.cuh"
#include "kernels/cuda/attention/general_forward.cuh"
#include "kernels/cuda/attention/tensor_backward.cuh"
#include "kernels/cuda/attention/tensor_forward.cuh"
#include "kernels/cuda/attention/tensor_key_gradients.cuh"

namespace meshc::kernels::cuda {

template <AttentionKind kKind>
inline constexpr bool kUsesTensorCores = kHasTensorCores && kKind.tiled;

template <class Float, AttentionKind kKind>
using TensorKindOf = TensorKind<Float, kKind.depth, kKind.causal, kKind.mask, kKind.window,
                                kKind.bias, kKind.dropout>;

/// The tensor-core kernels count positions in 32 bits, and find the largest score before scaling.
inline bool suits_tensor_cores(const Attention& shape) {
  constexpr int64_t kLongest = int64_t{1} << 30;
  return shape.scale > 0 && shape.queries <= kLongest && shape.keys <= kLongest;
}

/// Those kernels sum a gradient only over batch dimensions, and over the same ones for k and v.
inline bool gradients_suit_tensor_cores(const Attention& shape) {
  for (int d = 0; d < shape.batch_rank; ++d) {
    if (shape.batch[d] > 1 && (shape.d_k.batch[d] == 0) != (shape.d_v.batch[d] == 0)) return false;
  }
  return suits_tensor_cores(shape) && shape.d_q.query != 0 && shape.d_k.key != 0 &&
         shape.d_v.key != 0;
}

template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t attention(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                                    Float* out, float* lse, cudaStream_t stream) {
  if constexpr (kUsesTensorCores<kKind>) {
    if (suits_tensor_cores(shape)) {
      return tensor_attention<TensorKindOf<Float, kKind>>(shape, inputs, out, lse, stream);
    }
  }
  return general_attention(shape, inputs, out, lse, stream);
}

template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t operand_gradients(const BackwardArguments<Float>& in,
                                            std::span<std::byte> workspace, cudaStream_t stream) {
  if constexpr (kUsesTensorCores<kKind>) {
    if (gradients_suit_tensor_cores(in.shape)) {
      using Kind = TensorKindOf<Float, kKind>;
      if (const cudaError_t status = tensor_query_gradient<Kind>(in, stream)) return status;
      return tensor_key_gradients<Kind>(in, workspace, stream);
    }
  }
  return general_operand_gradients(in, stream);
}

template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t bias_gradient(const BackwardArguments<Float>& in, cudaStream_t stream) {
  if constexpr (kUsesTensorCores<kKind>) {
    if (suits_tensor_cores(in.shape) && in.shape.d_bias.query != 0 && in.shape.d_bias.key != 0) {
      return tensor_bias_gradient<TensorKindOf<Float, kKind>>(in, stream);
    }
  }
  return general_bias_gradient(in, stream);
}

/// `workspace` may be empty. Its size decides how many blocks share a sum, and so the last bits.
template <class Float, AttentionKind kKind>
[[nodiscard]] cudaError_t attention_gradient(const Attention& shape,
                                             const AttentionInputsOf<Float>& inputs,
                                             const AttentionGradientsOf<Float>& gradients,
                                             std::span<std::byte> workspace, cudaStream_t stream) {
  const BackwardArguments<Float> in{shape, inputs, gradients};
  const cudaError_t status = operand_gradients<Float, kKind>(in, workspace, stream);
  if constexpr (kKind.d_bias) {
    if (status == cudaSuccess && gradients.d_bias != nullptr) {
      return bias_gradient<Float, kKind>(in, stream);
    }
  }
  return status;
}

}  // namespace meshc::kernels::cuda
