// A program's matrix products on one GPU, planned with cuBLASLt at start-up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/shapes.h"
#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {

class Products {
 public:
  /// What NVIDIA advises for Hopper; earlier GPUs use less.
  static constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

  /// How much of a product cuBLASLt has an algorithm for.
  enum class Coverage : uint8_t { all, all_but_bias, nothing };

  /// For the current GPU. `workspace` is kWorkspaceBytes of its memory, used on `stream` alone.
  Products(std::span<const kernels::Product> shapes, bool tf32, std::byte* workspace,
           cudaStream_t stream);

  Coverage coverage(int index) const { return plans_[index].coverage; }
  /// With `all_but_bias`, each row of `c` must hold the bias already.
  void run(int index, const void* a, const void* b, void* c, const void* bias) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  /// One cuBLASLt call, for a run of a product's batch.
  struct Call {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout a, b, c;
    int64_t a_offset, b_offset, c_offset;  ///< In bytes.
    cublasLtMatmulAlgo_t algorithm;
  };

  struct Plan {
    Coverage coverage;
    std::vector<Call> calls;
    /// Whether `c` already holds a term of the result.
    bool adds;
  };

  Plan plan(const kernels::Product& shape) const;
  /// Empty if one of them has no algorithm.
  std::vector<Call> plan_calls(const kernels::Product& shape, bool with_bias) const;
  bool choose_algorithm(const kernels::Product& shape, Call& call) const;

  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  bool tf32_;
  std::byte* workspace_;
  cudaStream_t stream_;
  std::vector<Plan> plans_;
};

}  // namespace meshc::runtime::cuda
