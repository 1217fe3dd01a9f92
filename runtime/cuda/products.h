// A program's matrix products on one GPU, planned with cuBLASLt at start-up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/shapes.h"
#include "runtime/cuda/status.h"

namespace meshc::runtime::cuda {

class Products {
 public:
  /// What NVIDIA advises for Hopper; earlier GPUs use less.
  static constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

  /// For the current GPU. `workspace` is kWorkspaceBytes of its memory, used on `stream` alone.
  Products(std::span<const kernels::Product> shapes, std::byte* workspace, cudaStream_t stream);

  /// False if cuBLASLt has no algorithm for this product.
  bool planned(int index) const { return !plans_[index].empty(); }
  void run(int index, const float* a, const float* b, float* c) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  /// One cuBLASLt call, for a run of a product's batch.
  struct Call {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout a, b, c;
    int64_t a_offset, b_offset, c_offset;
    cublasLtMatmulAlgo_t algorithm;
  };

  std::vector<Call> plan(const kernels::Product& shape) const;
  bool choose_algorithm(const kernels::Product& shape, Call& call) const;

  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  std::byte* workspace_;
  cudaStream_t stream_;
  std::vector<std::vector<Call>> plans_;
};

}  // namespace meshc::runtime::cuda
