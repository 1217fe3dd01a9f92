// Stream capture. A graph is the list of calls that were made, and a launch makes them again.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <vector>

#include "tests/emulator/streams.h"

namespace meshc::emulator {

/// Queues work on the stream that it is given.
using Submission = std::function<void(cudaStream_t)>;

struct Capture {
  struct Node {
    size_t lane;
    Submission submit;
  };

  /// The streams that take part, the origin first. It is empty once the capture has ended.
  std::vector<cudaStream_t> lanes;
  std::vector<Node> nodes;
};

/// Calls `submission` now, or at each launch of the graph that the stream is captured into.
void submit(cudaStream_t stream, const Submission& submission);

/// Faults if a graph would hold arguments that this GPU has never been given outside one. A value
/// that changes from step to step differs between the last step before a capture and the capture.
void reject_frozen_arguments(cudaStream_t stream, const Operation& operation);

/// Faults, naming `action`, if this thread has begun a capture.
void require_no_capture(const char* action);

}  // namespace meshc::emulator
