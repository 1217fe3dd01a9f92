// A GPU's streams: one computes, and the others exchange data with other GPUs.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/resources.h"

namespace meshc::runtime::cuda {

/// Each NCCL communicator has its own exchange stream, and the groups on the host share one. All
/// share one unless NCCL orders its launches, for lack of which its kernels could deadlock.
std::vector<int> assign_streams(const Program& program, const World& world);

class Streams {
 public:
  /// `stream_of_group` numbers the exchange streams from 0. Groups may share one.
  Streams(Communicators& communicators, int rank, std::vector<int> stream_of_group);

  cudaStream_t compute() const { return compute_.get(); }
  cudaStream_t exchange(int group) const { return exchanges_[number_of(group)].stream.get(); }
  int number_of(int group) const { return stream_of_group_[group]; }

  /// The group's later exchanges follow what has been computed so far.
  void fork(int group);
  /// Later computing follows all exchanges so far.
  void join();

  /// Sets `event` to the point after the group's exchanges so far.
  void record(int group, const Event& event) const;
  /// Later computing follows that point.
  void follow(const Event& event) const;

  /// Marks the end of an exchange, so that a wait can say in which one the GPU is stuck. `name`
  /// must outlive the streams.
  void record_marker(int group, std::string_view name);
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
  struct ExchangeStream {
    /// NCCL's few blocks go ahead of a long kernel's many, since other GPUs wait for them.
    Stream stream = create_stream(/*priority=*/-1);
    bool apart = false;
  };
  struct Marker {
    Event event;
    std::string_view name;
  };

  bool capturing() const;
  void wait_for_markers(size_t count);

  Communicators& communicators_;
  int rank_;
  Stream compute_ = create_stream();
  std::vector<int> stream_of_group_;
  std::vector<ExchangeStream> exchanges_;
  Event forked_ = create_event(), joined_ = create_event();
  /// It grows in the first step. Of the first `added_`, the host has seen `passed_` go by.
  std::vector<Marker> markers_;
  size_t added_ = 0, passed_ = 0;
  /// `pace` next waits for the first `due_`.
  size_t due_ = 0, launches_ = 0;
};

}  // namespace meshc::runtime::cuda
