// Runs an attention case forward and backward on one emulated GPU.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "kernels/cuda/attention/attention.cuh"
#include "tests/emulator/buffer.h"
#include "tests/kernels/attention_reference.h"

namespace meshc::kernels::testing {

using emulator::Buffer;

inline constexpr size_t kTestWorkspaceBytes = size_t{1} << 20;

struct Results {
  std::vector<float> out, lse, d_q, d_k, d_v, d_bias;

  bool operator==(const Results&) const = default;
};

template <class T>
std::vector<T> value_at(const T* pointer) {
  return pointer == nullptr ? std::vector<T>{} : std::vector<T>{*pointer};
}

template <class Float>
Buffer<Float> stored(const auto& values) {
  std::vector<Float> narrowed(values.size());
  std::ranges::transform(values, narrowed.begin(), cuda::narrow<Float>);
  return Buffer(narrowed);
}

template <class Float>
Buffer<Float> unwritten(const std::vector<double>& like) {
  return stored<Float>(std::vector(like.size(), kUnwritten));
}

template <class Float>
std::vector<float> read_widened(const Buffer<Float>& buffer) {
  const float gap = cuda::widen(cuda::narrow<Float>(kUnwritten));
  std::vector<float> values;
  for (const Float value : buffer.read()) values.push_back(cuda::widen(value));
  std::ranges::replace(values, gap, kUnwritten);
  return values;
}

/// `reference` supplies the backward pass's `out`, and the sizes of the results.
template <class Float, AttentionKind kKind>
Results run_attention(const AttentionCase& problem, const AttentionResults& reference,
                      size_t workspace_bytes = kTestWorkspaceBytes) {
  const AttentionInputs host = problem.inputs();
  const Buffer q = stored<Float>(problem.q), k = stored<Float>(problem.k),
               v = stored<Float>(problem.v), d_out = stored<Float>(problem.d_out);
  const Buffer given_out = stored<Float>(reference.out);
  const Buffer bias(problem.bias);
  const Buffer<float> deltas(cuda::split_batch(problem.shape, {}).summed * problem.shape.queries);
  const Buffer mask(problem.mask);
  const Buffer first_key(problem.first_key), last_key(problem.last_key);
  const Buffer random_key(value_at(host.random_key)), random_rows(problem.random_rows);
  const Buffer query_start(value_at(host.query_start)), key_start(value_at(host.key_start));
  const Buffer out = unwritten<Float>(reference.out), d_q = unwritten<Float>(reference.d_q),
               d_k = unwritten<Float>(reference.d_k), d_v = unwritten<Float>(reference.d_v);
  const Buffer lse = unwritten<float>(reference.lse), d_bias = unwritten<float>(reference.d_bias);
  const AttentionInputsOf<Float> inputs{q.get(),           k.get(),           v.get(),
                                        mask.get(),        bias.get(),        random_key.get(),
                                        random_rows.get(), query_start.get(), key_start.get(),
                                        first_key.get(),   last_key.get()};
  const AttentionGradientsOf<Float> gradients{lse.get(),    given_out.get(), d_out.get(),
                                              d_q.get(),    d_k.get(),       d_v.get(),
                                              d_bias.get(), deltas.get()};
  const Buffer<std::byte> workspace(workspace_bytes);
  cudaStream_t stream = emulator::create_stream();
  EXPECT_EQ((cuda::attention<Float, kKind>(problem.shape, inputs, out.get(), lse.get(), stream)),
            cudaSuccess);
  EXPECT_EQ((cuda::attention_gradient<Float, kKind>(problem.shape, inputs, gradients,
                                                    {workspace.get(), workspace_bytes}, stream)),
            cudaSuccess);
  emulator::finish_all_streams();
  emulator::destroy_stream(stream);
  return {read_widened(out), lse.read(),        read_widened(d_q),
          read_widened(d_k), read_widened(d_v), d_bias.read()};
}

/// Results in 16 bits may be off by four roundings of the largest value.
template <class Float, AttentionKind kKind>
void expect_reference_results(AttentionCase problem, size_t workspace_bytes = kTestWorkspaceBytes) {
  constexpr double kOfF32 = 1e-4;
  constexpr double kOfStored = sizeof(Float) == 4                 ? kOfF32
                               : std::is_same_v<Float, cuda::f16> ? 0x4p-11
                                                                  : 0x4p-8;
  for (std::vector<float>* operand : {&problem.q, &problem.k, &problem.v, &problem.d_out}) {
    for (float& value : *operand) value = cuda::widen(cuda::narrow<Float>(value));
  }
  const AttentionResults expected =
      reference_attention(problem, [](float out) { return cuda::widen(cuda::narrow<Float>(out)); });
  const Results actual = run_attention<Float, kKind>(problem, expected, workspace_bytes);
  EXPECT_LT(relative_error(actual.out, expected.out), kOfStored);
  EXPECT_LT(relative_error(actual.lse, expected.lse), kOfF32);
  EXPECT_LT(relative_error(actual.d_q, expected.d_q), kOfStored);
  EXPECT_LT(relative_error(actual.d_k, expected.d_k), kOfStored);
  EXPECT_LT(relative_error(actual.d_v, expected.d_v), kOfStored);
  EXPECT_LT(relative_error(actual.d_bias, expected.d_bias), kOfF32);
}

/// One head with dense operands, all 1.
inline AttentionCase plain_case(int64_t length, int64_t depth) {
  const AttentionStrides by_query{.query = depth}, by_key{.key = depth}, scalar{.query = 1};
  const std::vector ones(length * depth, 1.0F);
  return {.shape = {.queries = length,
                    .keys = length,
                    .depth = depth,
                    .value_depth = depth,
                    .scale = 1,
                    .q = by_query,
                    .k = by_key,
                    .v = by_key,
                    .out = by_query,
                    .lse = scalar,
                    .d_out = by_query,
                    .d_q = by_query,
                    .d_k = by_key,
                    .d_v = by_key},
          .q = ones,
          .k = ones,
          .v = ones,
          .d_out = ones};
}

}  // namespace meshc::kernels::testing
