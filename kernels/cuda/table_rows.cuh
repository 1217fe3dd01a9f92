// Sorts the ids that a step looks up, and writes their rows back.
#pragma once

#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/table_rows.h"

namespace meshc::kernels::cuda {

inline constexpr int kTableRowThreads = 256;

/// An id, counted from the lowest integer, above its position, which makes all keys differ.
struct IdKeys {
  const int32_t* ids;

  __device__ SortKey operator()(int position) const {
    return (static_cast<SortKey>(int64_t{ids[position]} - INT32_MIN) << 32) | position;
  }
};

template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    ids_of_keys_kernel(const SortKey* keys, int64_t count, int32_t* ids) {
  const int64_t i = (int64_t{blockIdx.x} * kThreads) + thread_index();
  if (i < count) ids[i] = static_cast<int32_t>(static_cast<int64_t>(keys[i] >> 32) + INT32_MIN);
}

template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    write_rows_kernel(RowWrite shape, const int32_t* ids, const float* values, float* table) {
  const int64_t entry = (int64_t{blockIdx.x} * kThreads) + thread_index();
  int64_t i = entry;
  const int64_t column = take_index(i, shape.width);
  if (i >= shape.count || ids[i] < 0 || ids[i] >= shape.rows) return;
  table[(ids[i] * shape.width) + column] = values[entry];
}

[[nodiscard]] inline cudaError_t sort(const Sort& shape, const int32_t* ids, int32_t* sorted,
                                      int64_t* scratch, cudaStream_t stream) {
  auto* const start = reinterpret_cast<SortKey*>(scratch);
  KeyBuffers keys{start, start + shape.count};
  const cudaError_t status = sort_keys(IdKeys{ids}, static_cast<int>(shape.count), keys, stream);
  if (status != cudaSuccess) return status;
  return launch_grid(ids_of_keys_kernel<kTableRowThreads>,
                     {divide_up(shape.kept, kTableRowThreads), kTableRowThreads}, stream,
                     keys.current, shape.kept, sorted);
}

[[nodiscard]] inline cudaError_t write_rows(const RowWrite& shape, const int32_t* ids,
                                            const float* values, float* table,
                                            cudaStream_t stream) {
  return launch_grid(write_rows_kernel<kTableRowThreads>,
                     {divide_up(shape.count * shape.width, kTableRowThreads), kTableRowThreads},
                     stream, shape, ids, values, table);
}

}  // namespace meshc::kernels::cuda
