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

  /// What cuBLASLt does of a product. Each implies those before it.
  enum class Coverage : uint8_t { nothing, product, bias, epilogue };

  /// For the current GPU. `workspace` is kWorkspaceBytes of its memory, used on `stream` alone.
  Products(std::span<const kernels::Product> shapes, bool tf32, std::byte* workspace,
           cudaStream_t stream);

  Coverage coverage(int index) const { return plans_[index].coverage; }
  /// If the bias is not covered, each row of `c` must hold it already. `tensor` is the epilogue's.
  void run(int index, const void* a, const void* b, void* c, const void* bias,
           const void* tensor) const;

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
    /// The one that cuBLASLt applies.
    kernels::Epilogue epilogue;
  };

  Plan plan(kernels::Product shape) const;
  bool can_fuse(const kernels::Product& shape) const;
  /// Empty if one of them has no algorithm.
  std::vector<Call> plan_calls(const kernels::Product& shape) const;
  static void set_pointers(const Call& call, kernels::Epilogue epilogue, const void* bias,
                           const void* tensor);
  bool choose_algorithm(const kernels::Product& shape, Call& call) const;

  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  bool tf32_, fuses_gelu_;
  std::byte* workspace_;
  cudaStream_t stream_;
  std::vector<Plan> plans_;
};

}  // namespace meshc::runtime::cuda
