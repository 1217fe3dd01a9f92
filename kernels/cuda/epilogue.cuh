// A product's epilogue as kernels of its own, where cuBLASLt's is missing or slower.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

inline constexpr int kEpilogueThreads = 256, kEpilogueLanes = 8;

/// c = gelu(argument), or c *= gelu'(argument).
template <bool kGradient, int kLanes, class Float>
__global__ void __launch_bounds__(kEpilogueThreads)
    gelu_kernel(int64_t count, const Float* argument, Float* c) {
  constexpr float kLinear = 1.59576912F, kCubic = kLinear * 0.044715F;
  const int64_t first = ((int64_t{blockIdx.x} * kEpilogueThreads) + thread_index()) * kLanes;
  if (first >= count) return;
  const Pack<Float, kLanes> xs = load<kLanes>(argument + first);
  Pack<Float, kLanes> ys = kGradient ? load<kLanes>(c + first) : xs;
  unrolled<kLanes>([&](int i) {
    const float x = widen(xs.lane[i]);
    const float gate = 1 / (1 + expf(-x * (kLinear + (kCubic * x * x))));
    const float slope = gate + (gate * (1 - gate) * x * (kLinear + (3 * kCubic * x * x)));
    ys.lane[i] = narrow<Float>(kGradient ? widen(ys.lane[i]) * slope : x * gate);
  });
  store(c + first, ys);
}

template <bool kGradient, class Float>
[[nodiscard]] cudaError_t apply_gelu(const Product& shape, const Float* argument, Float* c,
                                     cudaStream_t stream) {
  const int64_t count = shape.m * shape.n;
  const auto bits = reinterpret_cast<uintptr_t>(argument) | reinterpret_cast<uintptr_t>(c);
  const bool packs = count % kEpilogueLanes == 0 && bits % 16 == 0;
  const auto kernel =
      packs ? gelu_kernel<kGradient, kEpilogueLanes, Float> : gelu_kernel<kGradient, 1, Float>;
  const int64_t blocks = divide_up(count, kEpilogueThreads * (packs ? kEpilogueLanes : 1));
  return launch_grid(kernel, {blocks, kEpilogueThreads}, stream, count, argument, c);
}

/// A matrix with contiguous rows.
struct SummedRows {
  int64_t rows, columns, stride;
};

/// Row p of `sums` gets every `parts`-th group of rows from the p-th on. A group has a row for each
/// warp.
template <int kLanes, class Float>
__global__ void __launch_bounds__(kEpilogueThreads)
    sum_rows_kernel(SummedRows shape, int64_t parts, const Float* matrix, float* sums) {
  constexpr int kWarps = kEpilogueThreads / kWarpSize;
  int64_t block = blockIdx.x;
  const int64_t part = take_index(block, parts), warp = thread_index() / kWarpSize;
  const int64_t column = ((block * kWarpSize) + (thread_index() % kWarpSize)) * kLanes;
  float totals[kLanes] = {};
  for (int64_t row = (part * kWarps) + warp; row < shape.rows && column < shape.columns;
       row += parts * kWarps) {
    const Pack<Float, kLanes> terms = load<kLanes>(matrix + (row * shape.stride) + column);
    unrolled<kLanes>([&](int i) { totals[i] += widen(terms.lane[i]); });
  }
  strided_reduce<kEpilogueThreads, kWarpSize>(totals, Sum());
  if (warp != 0 || column >= shape.columns) return;
  unrolled<kLanes>([&](int i) { sums[(part * shape.columns) + column + i] = totals[i]; });
}

/// There are too few sums to fill a GPU, so it first makes parts of them in `workspace`.
template <class Float>
[[nodiscard]] cudaError_t sum_rows(SummedRows shape, const Float* matrix, float* sums,
                                   std::span<std::byte> workspace, cudaStream_t stream) {
  constexpr int64_t kEnoughBlocks = 1024, kFewestRows = 64;
  const bool packs = (shape.columns | shape.stride) % kEpilogueLanes == 0 &&
                     reinterpret_cast<uintptr_t>(matrix) % 16 == 0;
  const int64_t across = divide_up(shape.columns, kWarpSize * (packs ? kEpilogueLanes : 1));
  const int64_t room = std::ssize(workspace) / int64_t{sizeof(float)} / shape.columns;
  const int64_t parts =
      std::max<int64_t>(1, std::min({kEnoughBlocks / across, shape.rows / kFewestRows, room}));
  float* partial = parts == 1 ? sums : reinterpret_cast<float*>(workspace.data());
  const cudaError_t status =
      launch_grid(packs ? sum_rows_kernel<kEpilogueLanes, Float> : sum_rows_kernel<1, Float>,
                  {parts * across, kEpilogueThreads}, stream, shape, parts, matrix, partial);
  if (status != cudaSuccess || parts == 1) return status;
  return launch_grid(sum_rows_kernel<1, float>,
                     {divide_up(shape.columns, kWarpSize), kEpilogueThreads}, stream,
                     SummedRows{parts, shape.columns, shape.columns}, int64_t{1}, partial, sums);
}

/// Follows a product that was written to `c`, or for `gelu_keeping` to `tensor`.
template <class In, class Out>
[[nodiscard]] cudaError_t apply_epilogue(const Product& shape, const In* a, const In* b, Out* c,
                                         Out* tensor, std::span<std::byte> workspace,
                                         cudaStream_t stream) {
  if constexpr (sizeof(In) == sizeof(float)) {
    return cudaErrorInvalidValue;
  } else if constexpr (sizeof(Out) == sizeof(float)) {
    return shape.epilogue == Epilogue::sums_of_a
               ? sum_rows({shape.k, shape.m, shape.a.column}, a, tensor, workspace, stream)
               : sum_rows({shape.k, shape.n, shape.b.row}, b, tensor, workspace, stream);
  } else if (shape.epilogue == Epilogue::gelu_gradient) {
    return apply_gelu<true>(shape, tensor, c, stream);
  } else {
    return apply_gelu<false>(shape, shape.epilogue == Epilogue::gelu ? c : tensor, c, stream);
  }
}

}  // namespace meshc::kernels::cuda
