// A step that has been captured as a CUDA graph.
#pragma once

#include <functional>

#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {

class StepGraph {
 public:
  /// Records what `step` queues on `stream`, and on the streams that it forks and joins.
  StepGraph(cudaStream_t stream, const std::function<void()>& step);

  void launch() const { check(cudaGraphLaunch(graph_.get(), stream_), "launch the step's graph"); }

 private:
  cudaStream_t stream_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace meshc::runtime::cuda
