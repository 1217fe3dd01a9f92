#include "runtime/engine/cuda/step_graph.h"

namespace meshc::runtime::cuda {
namespace {

constexpr const char* kCapturing = "capture the step as a graph, which --no-graphs avoids";

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

Graph capture(cudaStream_t stream, const std::function<void()>& step) {
  // The global mode would forbid the threads of other GPUs to wait for them.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), kCapturing);
  cudaGraph_t graph = nullptr;
  try {
    step();
  } catch (...) {
    // NCCL's abort waits for every graph that it is part of, finished or not.
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), kCapturing);
  return Graph(graph);
}

}  // namespace

StepGraph::StepGraph(cudaStream_t stream, const std::function<void()>& step) : stream_(stream) {
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, capture(stream, step).get(),
                             cudaGraphInstantiateFlagUseNodePriority),
        kCapturing);
  graph_.reset(graph);
  check(cudaGraphUpload(graph, stream), kCapturing);
}

}  // namespace meshc::runtime::cuda
