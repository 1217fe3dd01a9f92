// Compares the tensor-core kernels with the general ones on the GPU at hand. Without a GPU they can
// be tested only against an emulator, which could share a wrong idea of the hardware with them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "kernels/cuda/attention/dispatch.cuh"

namespace meshc::kernels::cuda {

/// One head, with more than one block's queries and keys, and ragged ends.
template <class Float, int kDepth>
struct alignas(16) AttentionTrial {
  static constexpr int kLength = kDepth <= 64 ? 132 : 68;
  static constexpr int kElements = kLength * kDepth;

  struct Results {
    Float out[kElements], d_q[kElements], d_k[kElements], d_v[kElements];
    float lse[kLength], d_bias[kLength * kLength];
  };

  Results tensor, general;
  Float q[kElements], k[kElements], v[kElements], d_out[kElements];
  float delta[kLength], bias[kLength * kLength];
  int64_t random_key, random_rows[kLength];
  uint8_t mask[kLength * kLength];

  void fill() {
    uint64_t count = 0;
    const auto random = [&] { return (2 * random_uniform(0, count++)) - 1; };
    for (Float* operand : {q, k, v, d_out}) {
      std::generate_n(operand, kElements, [&] { return narrow<Float>(random()); });
    }
    std::ranges::generate(delta, random);
    std::ranges::generate(bias, random);
    std::ranges::generate(mask, [&] { return random() < 0.75F; });
    random_key = 1;
    for (int64_t i = 0; i < kLength; ++i) random_rows[i] = i * kLength;
    std::fill_n(reinterpret_cast<uint8_t*>(&tensor), sizeof(tensor), 0xff);  // NaN
  }

  static Attention shape(AttentionKind kind) {
    Attention shape{};
    shape.queries = shape.keys = kLength;
    shape.depth = shape.value_depth = kDepth;
    shape.scale = 4 / std::sqrt(static_cast<float>(kDepth));
    shape.causal = kind.causal;
    shape.dropout = kind.dropout ? 0.25F : 0.0F;
    shape.q.query = shape.out.query = shape.d_q.query = kDepth;
    shape.k.key = shape.v.key = shape.d_k.key = shape.d_v.key = kDepth;
    shape.lse.query = shape.delta.query = shape.random_rows.query = 1;
    shape.mask = shape.bias = shape.d_bias = {.query = kLength, .key = 1};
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
            .random_rows = random_rows};
  }
  AttentionGradientsOf<Float> gradients(Results& to) const {
    return {general.lse, delta, d_out, to.d_q, to.d_k, to.d_v, to.d_bias};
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
    throw std::runtime_error(
        std::string(
            "ATTENTION ON TENSOR CORES GIVES WRONG RESULTS on this GPU: in the self-check, ") +
        name + "[" + std::to_string(i) + "] is " + std::to_string(actual) + " instead of " +
        std::to_string(expected) +
        "; build with --precision f32, which avoids those kernels, and report this with the GPU's "
        "name");
  }
}

/// Throws std::runtime_error on a mismatch. It allocates, so call it before any collective.
template <class Float, AttentionKind kKind>
void check_attention([[maybe_unused]] cudaStream_t stream) {
  if constexpr (kUsesTensorCores<Float, kKind>) {
    using Trial = AttentionTrial<Float, kKind.depth>;
    const auto require = [](cudaError_t status) {
      if (status == cudaSuccess) return;
      throw std::runtime_error(std::string("cannot run attention's self-check: ") +
                               cudaGetErrorString(status));
    };
    const auto allocate = [&](cudaError_t (*get)(void**, size_t), cudaError_t (*release)(void*)) {
      void* memory = nullptr;
      require(get(&memory, sizeof(Trial)));
      return std::unique_ptr<Trial, decltype(release)>(static_cast<Trial*>(memory), release);
    };
    const auto host = allocate(cudaMallocHost, cudaFreeHost);
    const auto gpu = allocate(cudaMalloc, cudaFree);
    host->fill();
    require(cudaMemcpyAsync(gpu.get(), host.get(), sizeof(Trial), cudaMemcpyHostToDevice, stream));

    const Attention shape = Trial::shape(kKind);
    const AttentionInputsOf<Float> inputs = gpu->inputs(kKind);
    const BackwardArguments<Float> general{shape, inputs, gpu->gradients(gpu->general)};
    require(general_attention(shape, inputs, gpu->general.out, gpu->general.lse, stream));
    require(general_operand_gradients(general, stream));
    if constexpr (kKind.d_bias) require(general_bias_gradient(general, stream));
    require(attention<Float, kKind>(shape, inputs, gpu->tensor.out, gpu->tensor.lse, stream));
    require(
        attention_gradient<Float, kKind>(shape, inputs, gpu->gradients(gpu->tensor), {}, stream));

    require(cudaMemcpyAsync(host.get(), gpu.get(), sizeof(Trial), cudaMemcpyDeviceToHost, stream));
    require(cudaStreamSynchronize(stream));
    require_agreement("out", host->tensor.out, host->general.out);
    require_agreement("lse", host->tensor.lse, host->general.lse);
    require_agreement("d_q", host->tensor.d_q, host->general.d_q);
    require_agreement("d_k", host->tensor.d_k, host->general.d_k);
    require_agreement("d_v", host->tensor.d_v, host->general.d_v);
    if (kKind.d_bias) require_agreement("d_bias", host->tensor.d_bias, host->general.d_bias);
  }
}

}  // namespace meshc::kernels::cuda
