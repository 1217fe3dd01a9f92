// Those of a program's attentions that cuDNN runs on one GPU, planned at start-up.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/engine/cuda/cudnn/cudnn.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

/// Tries one kind of attention on the current GPU, and throws if it is wrong: our tensor-core
/// kernels, or those of `other` if that is set. It may allocate.
using SelfCheck = void (*)(cudaStream_t, const kernels::cuda::OtherAttention& other);

class CudnnAttention {
 public:
  /// For the current GPU. It uses cuDNN only where that has passed one of `checks`. A forward pass
  /// has `forward_workspace_bytes`.
  CudnnAttention(std::span<const kernels::Attention> shapes, AttentionKernels wanted,
                 std::span<const SelfCheck> checks, int64_t forward_workspace_bytes);

  bool serves(int index) const { return plans_[index].has_value(); }
  void run(int index, const kernels::cuda::PlainTensors& tensors, void* workspace,
           cudaStream_t stream) const;

  /// Which kernels run, and why. Empty if nothing is in 16 bits.
  const std::string& summary() const { return summary_; }

 private:
  /// One graph, which runs on some sequences and heads after another.
  struct Plan {
    void run(const kernels::cuda::PlainTensors& all, void* workspace, cudaStream_t stream) const;

    CudnnProblem whole, piece;
    std::unique_ptr<CudnnGraph> graph;
  };

  using Kind = std::tuple<kernels::Precision, int64_t, bool, bool>;
  static Kind kind_of(const kernels::Attention& shape);

  void open(std::span<const SelfCheck> checks);
  Plan plan(const kernels::Attention& shape, int64_t workspace_bytes);

  bool repeatable_;
  std::unique_ptr<Cudnn> library_;
  std::set<Kind> checked_;
  std::vector<std::optional<Plan>> plans_;
  std::string summary_;
};

}  // namespace meshc::runtime::cuda
