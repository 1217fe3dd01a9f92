// cuDNN's fused attention. It is a plug-in, because cuDNN is large and optional.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/cuda/attention/plain.h"

namespace meshc::runtime::cuda {

/// In elements. The depth has stride 1.
struct HeadStrides {
  int64_t batch, head, row;
};

/// Each run of `heads / key_heads` heads of queries shares one head of keys and values.
struct CudnnProblem {
  kernels::Precision precision;
  int64_t batch, heads, key_heads, queries, keys, depth;
  float scale;
  bool causal, backward, repeatable;
  kernels::cuda::PerTensor<HeadStrides> strides;
};

class CudnnGraph {
 public:
  virtual ~CudnnGraph() = default;
  virtual int64_t workspace_bytes() const = 0;
  virtual void run(const kernels::cuda::PlainTensors& tensors, void* workspace,
                   cudaStream_t stream) const = 0;
};

/// For the GPU that was current when it was opened. Failures throw std::runtime_error.
class Cudnn {
 public:
  virtual ~Cudnn() = default;
  /// Such as "9.19.0".
  virtual std::string version() const = 0;
  /// The graph must not outlive this.
  virtual std::unique_ptr<CudnnGraph> plan(const CudnnProblem& problem) = 0;
};

extern "C" {
/// The number changes whenever this header does.
void meshc_open_cudnn_1(std::unique_ptr<Cudnn>& opened);
/// Needs no GPU. Leaves `refusal` empty if the graph is valid for that compute capability.
void meshc_validate_cudnn_1(const CudnnProblem& problem, int capability, std::string& refusal);
}

}  // namespace meshc::runtime::cuda
