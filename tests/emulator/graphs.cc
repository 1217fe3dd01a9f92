#include "tests/emulator/graphs.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "tests/emulator/machine.h"
#include "tests/emulator/transfers.h"

using namespace meshc::emulator;

/// The types behind cudaGraph_t and cudaGraphExec_t.
struct CUgraph_st {
  int gpu;
  std::vector<Capture::Node> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

/// Of the capture that this thread has begun.
thread_local cudaStream_t origin = nullptr;

/// A graph's branches do not run on the streams that they were captured from.
cudaStream_t branch(int gpu, size_t lane) {
  static std::map<std::pair<int, size_t>, cudaStream_t> branches;
  cudaStream_t& stream = branches[{gpu, lane}];
  if (stream == nullptr) stream = create_stream();
  return stream;
}

void require_graph_can_allocate() {
  require_no_capture("making a graph");
  require(!transfers_pending(), "making a graph can deadlock while a collective is pending");
}

}  // namespace

void meshc::emulator::submit(cudaStream_t stream, const Submission& submission) {
  if (stream->capture == nullptr) return submission(stream);
  Capture& capture = *stream->capture;
  const size_t lane = std::ranges::find(capture.lanes, stream) - capture.lanes.begin();
  capture.nodes.push_back({lane, submission});
  stream->captured.advance(stream->id, capture.nodes.size());
}

void meshc::emulator::reject_frozen_arguments(cudaStream_t stream, const Operation& operation) {
  static std::map<int, std::set<std::string>> seen_by_gpu;
  std::set<std::string>& seen = seen_by_gpu[stream->gpu];
  if (stream->capture == nullptr) {
    seen.insert(operation.arguments);
  } else if (!operation.arguments.empty() && !seen.contains(operation.arguments)) {
    fault(operation.name +
          " is captured with arguments that it has never run with, so the graph freezes a value "
          "that changes; keep that value in device memory");
  }
}

void meshc::emulator::require_no_capture(const char* action) {
  if (origin != nullptr) fault(std::string("illegal capture: ") + action + " while capturing");
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(mode == cudaStreamCaptureModeThreadLocal, "only thread-local capture is emulated");
  require_no_capture("beginning a capture");
  require(stream->capture == nullptr, "illegal capture: the stream is being captured already");
  origin = stream;
  stream->capture = std::make_shared<Capture>(Capture{.lanes = {stream}});
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  const auto lock = lock_machine();
  require_stream(stream);
  *pCaptureStatus = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

/// A stream left unjoined is no fault, since that is how a capture that has failed is given up.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(std::exchange(origin, nullptr) == stream,
          "illegal capture: it must end on the stream and the thread where it began");
  const auto [lanes, nodes] = std::exchange(*stream->capture, {});
  bool joined = true;
  for (size_t i = 0; i < nodes.size(); ++i) {
    joined = joined && stream->captured.covers(lanes[nodes[i].lane]->id, i + 1);
  }
  for (cudaStream_t lane : lanes) {
    lane->capture = nullptr;
    lane->captured = {};
  }
  *pGraph = joined ? new CUgraph_st{stream->gpu, nodes} : nullptr;
  return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  const auto lock = lock_machine();
  require_graph_can_allocate();
  *pGraphExec = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*graphExec*/, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  require_graph_can_allocate();
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(stream->capture == nullptr, "illegal capture: launching a graph");
  require(stream->gpu == graphExec->gpu, "launching a graph on another GPU");
  for (const auto& [lane, submit] : graphExec->nodes)
    submit(lane == 0 ? stream : branch(stream->gpu, lane));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const auto lock = lock_machine();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  const auto lock = lock_machine();
  delete graphExec;
  return cudaSuccess;
}
