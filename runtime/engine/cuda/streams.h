// A GPU's two streams: one computes, and the other exchanges data with other GPUs.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/resources.h"

namespace meshc::runtime::cuda {

class Streams {
 public:
  Streams(Communicators& communicators, int rank) : communicators_(communicators), rank_(rank) {}

  cudaStream_t compute() const { return compute_.get(); }
  cudaStream_t exchange() const { return exchange_.get(); }

  /// Later exchanges follow what has been computed so far.
  void fork();
  /// Later computing follows the exchanges so far.
  void join();

  /// Marks the end of an exchange, so that a wait can say in which one the GPU is stuck. `name`
  /// must outlive the streams.
  void record_marker(std::string_view name);
  /// Before a step adds its own.
  void clear_markers() { added_ = passed_ = due_ = launches_ = 0; }
  using Markers = std::vector<std::string_view>;
  /// After a capture, which runs none of them. Returns their names.
  Markers skip_markers();
  /// Before each launch of that graph.
  void rewind_markers(const Markers& names);

  /// Before each launch. CUDA blocks a launch, with no deadline, once about a thousand are queued,
  /// so the host polls for an exchange long before that many are behind it.
  void pace();

  /// Waits until `stream` is empty.
  void drain(cudaStream_t stream);

 private:
  struct Marker {
    Event event;
    std::string_view name;
  };

  bool capturing() const;
  void wait_for_markers(size_t count);

  Communicators& communicators_;
  int rank_;
  Stream compute_ = create_stream();
  /// NCCL's few blocks go ahead of a long kernel's many, since other GPUs wait for them.
  Stream exchange_ = create_stream(/*priority=*/-1);
  Event forked_ = create_event(), joined_ = create_event();
  bool apart_ = false;
  /// It grows in the first step. Of the first `added_`, the host has seen `passed_` go by.
  std::vector<Marker> markers_;
  size_t added_ = 0, passed_ = 0;
  /// `pace` next waits for the first `due_`.
  size_t due_ = 0, launches_ = 0;
};

}  // namespace meshc::runtime::cuda
