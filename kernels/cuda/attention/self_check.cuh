// Compares the tensor-core kernels, or cuDNN's, with the general ones on the GPU at hand. Without a
// GPU they can be tested only against an emulator, which could share a wrong idea of the hardware
// with them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>

#include "kernels/cuda/attention/dispatch.cuh"
#include "kernels/cuda/attention/plain.h"

namespace meshc::kernels::cuda {

/// One head, with more than one block's queries and keys, and ragged ends.
template <class Float, int kDepth>
struct alignas(16) AttentionTrial {
  static constexpr int kLength = kDepth <= 64 ? 132 : 68;
  static constexpr int kElements = kLength * kDepth;
  /// `d_out` has strides of its own, as where attention's output is concatenated.
  static constexpr int kWideRow = kDepth + 8;

  struct Results {
    Float out[kElements], d_q[kElements], d_k[kElements], d_v[kElements];
    float lse[kLength], d_bias[kLength * kLength];
  };

  Results tensor, general;
  Float q[kElements], k[kElements], v[kElements], d_out[kLength * kWideRow];
  float bias[kLength * kLength];
  int64_t random_key, random_rows[kLength];
  int32_t first_key[kLength], last_key[kLength];
  uint8_t mask[kLength * kLength];

  void fill() {
    uint64_t count = 0;
    const auto random = [&] { return (2 * random_uniform(0, count++)) - 1; };
    const auto narrow_random = [&] { return narrow<Float>(random()); };
    for (Float* operand : {q, k, v}) std::generate_n(operand, kElements, narrow_random);
    std::ranges::generate(d_out, narrow_random);
    std::ranges::generate(bias, random);
    std::ranges::generate(mask, [&] { return random() < 0.75F; });
    random_key = 1;
    for (int64_t i = 0; i < kLength; ++i) random_rows[i] = i * kLength;
    std::iota(first_key, first_key + kLength, -kLength / 2);
    std::iota(last_key, last_key + kLength, kLength / 4);
    std::fill_n(reinterpret_cast<uint8_t*>(&tensor), sizeof(tensor), 0xff);  // NaN
  }

  static Attention shape(AttentionKind kind) {
    Attention shape{.precision = std::is_same_v<Float, bf16> ? Precision::bf16 : Precision::f16};
    shape.queries = shape.keys = kLength;
    shape.depth = shape.value_depth = kDepth;
    shape.scale = 4 / std::sqrt(static_cast<float>(kDepth));
    shape.causal = kind.causal;
    shape.dropout = kind.dropout ? 0.25F : 0.0F;
    shape.q.query = shape.out.query = shape.d_q.query = kDepth;
    shape.d_out.query = kWideRow;
    shape.k.key = shape.v.key = shape.d_k.key = shape.d_v.key = kDepth;
    shape.lse.query = shape.random_rows.query = shape.first_key.query = shape.last_key.query = 1;
    shape.mask = shape.bias = shape.d_bias = {.query = kLength, .key = 1};
    shape.is_plain = !kind.mask && !kind.window && !kind.bias && !kind.dropout;
    return shape;
  }

  /// These two only take addresses, so the trial may lie in device memory.
  AttentionInputsOf<Float> inputs(AttentionKind kind) const {
    return {.q = q,
            .k = k,
            .v = v,
            .mask = kind.mask ? mask : nullptr,
            .bias = kind.bias ? bias : nullptr,
            .random_key = kind.dropout ? &random_key : nullptr,
            .random_rows = random_rows,
            .first_key = kind.window ? first_key : nullptr,
            .last_key = kind.window && !kind.causal ? last_key : nullptr};
  }
  AttentionGradientsOf<Float> gradients(Results& to, float* workspace) const {
    return {general.lse, general.out, d_out, to.d_q, to.d_k, to.d_v, to.d_bias, workspace};
  }
};

/// Rounding to bf16 accounts for up to 2^-7 of the largest value, and a wrong layout for most of
/// it.
template <class T, size_t kCount>
void require_agreement(const char* name, const T (&tensor)[kCount], const T (&general)[kCount]) {
  float tolerance = 0;
  for (const T value : general) {
    if (std::isfinite(widen(value))) tolerance = std::max(tolerance, std::abs(widen(value)) / 50);
  }
  for (size_t i = 0; i < kCount; ++i) {
    const float actual = widen(tensor[i]);
    const float expected = widen(general[i]);
    if (actual == expected || std::abs(actual - expected) <= tolerance) continue;
    throw std::runtime_error(name + ("[" + std::to_string(i)) + "] is " + std::to_string(actual) +
                             " instead of " + std::to_string(expected));
  }
}

inline void require_success(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
auto allocate_for_trial(cudaError_t (*get)(void**, size_t), cudaError_t (*release)(void*),
                        size_t bytes = sizeof(T)) {
  void* memory = nullptr;
  require_success(get(&memory, bytes));
  return std::unique_ptr<T, decltype(release)>(static_cast<T*>(memory), release);
}

/// Tries `other` if it is set, and ours for whatever that declines. Throws std::runtime_error on a
/// mismatch. It allocates, so call it before any collective.
template <class Float, AttentionKind kKind>
void check_attention([[maybe_unused]] cudaStream_t stream,
                     [[maybe_unused]] const OtherAttention& other) {
  if constexpr (kUsesTensorCores<kKind>) {
    using Trial = AttentionTrial<Float, kKind.depth>;
    Attention shape = Trial::shape(kKind);
    if (other && !shape.is_plain) return;
    const size_t workspace_bytes = other ? size_t{4} << 20 : Trial::kLength * sizeof(float);
    const auto host = allocate_for_trial<Trial>(cudaMallocHost, cudaFreeHost);
    const auto gpu = allocate_for_trial<Trial>(cudaMalloc, cudaFree);
    const auto workspace = allocate_for_trial<float>(cudaMalloc, cudaFree, workspace_bytes);
    host->fill();
    require_success(
        cudaMemcpyAsync(gpu.get(), host.get(), sizeof(Trial), cudaMemcpyHostToDevice, stream));

    const AttentionInputsOf<Float> inputs = gpu->inputs(kKind);
    const BackwardArguments<Float> general{shape, inputs,
                                           gpu->gradients(gpu->general, workspace.get())};
    require_success(general_attention(shape, inputs, gpu->general.out, gpu->general.lse, stream));
    require_success(general_operand_gradients(general, stream));
    if constexpr (kKind.d_bias) require_success(general_bias_gradient(general, stream));

    const auto other_runs = [&](const PlainTensors& tensors) {
      return other && other(shape, tensors,
                            {reinterpret_cast<std::byte*>(workspace.get()), workspace_bytes});
    };
    if (!other_runs(plain_tensors(inputs, gpu->tensor.out, gpu->tensor.lse))) {
      require_success(
          attention<Float, kKind>(shape, inputs, gpu->tensor.out, gpu->tensor.lse, stream));
    }
    shape.workspace_bytes = static_cast<int64_t>(workspace_bytes);
    const AttentionGradientsOf<Float> gradients = gpu->gradients(gpu->tensor, workspace.get());
    if (!other_runs(plain_tensors(inputs, gradients))) {
      require_success(attention_gradient<Float, kKind>(shape, inputs, gradients, {}, stream));
    }

    require_success(
        cudaMemcpyAsync(host.get(), gpu.get(), sizeof(Trial), cudaMemcpyDeviceToHost, stream));
    require_success(cudaStreamSynchronize(stream));
    require_agreement("out", host->tensor.out, host->general.out);
    require_agreement("lse", host->tensor.lse, host->general.lse);
    require_agreement("d_q", host->tensor.d_q, host->general.d_q);
    require_agreement("d_k", host->tensor.d_k, host->general.d_k);
    require_agreement("d_v", host->tensor.d_v, host->general.d_v);
    if (kKind.d_bias) require_agreement("d_bias", host->tensor.d_bias, host->general.d_bias);
  }
}

}  // namespace meshc::kernels::cuda
