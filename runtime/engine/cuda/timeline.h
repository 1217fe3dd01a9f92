// What a GPU does and when: NVTX ranges for NVIDIA's profilers, and intervals for --trace.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/engine/cuda/resources.h"
#include "runtime/engine/cuda/streams.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

class Timeline {
 public:
  Timeline(Streams& streams, bool trace) : streams_(streams), trace_(trace) {}

  /// Names the work that follows, until the next label or the step's end.
  void label(const char* name);
  void end_step();

  /// What the compute stream does next, until it does something else or `leave`.
  void enter(Interval::Activity activity);
  void leave();

  /// Each is ended before the next is queued, though they may then run side by side.
  void begin_exchange(int group);
  void end_exchange();

  /// Waits for the GPU.
  std::vector<Interval> take();

 private:
  struct Span {
    Interval::Activity activity;
    const char* label;
    cudaEvent_t begin, end;
    int group = 0;  ///< Of an exchange.
  };

  cudaEvent_t mark(cudaStream_t stream);
  void close(std::optional<Span>& span, cudaStream_t stream);

  Streams& streams_;
  bool trace_;
  const char* label_ = "";
  bool in_range_ = false;
  std::optional<Span> computing_, exchanging_;
  std::vector<Span> spans_;
  /// The first `used_` belong to spans.
  std::vector<Event> events_;
  size_t used_ = 0;
};

}  // namespace meshc::runtime::cuda
