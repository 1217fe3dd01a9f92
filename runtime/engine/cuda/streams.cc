#include "runtime/engine/cuda/streams.h"

#include <algorithm>
#include <utility>

namespace meshc::runtime::cuda {
namespace {

constexpr const char* kOrdering = "order a GPU's streams";
constexpr size_t kLaunchesPerPace = 128;

void make_follow(cudaStream_t later, cudaStream_t earlier, const Event& event) {
  check(cudaEventRecord(event.get(), earlier), kOrdering);
  check(cudaStreamWaitEvent(later, event.get(), cudaEventWaitDefault), kOrdering);
}

bool is_done(cudaError_t status) {
  if (status == cudaErrorNotReady) return false;
  check(status, "run the step");
  return true;
}

}  // namespace

std::vector<int> assign_streams(const Program& program, const World& world) {
  std::vector<int> streams(program.groups.size());
  if (!nccl_orders_launches()) return streams;
  int count = 0, host = -1;
  for (size_t group = 0; group < streams.size(); ++group) {
    const bool staged = on_host(world, program.groups[group]);
    if (staged && host < 0) host = count++;
    streams[group] = staged ? host : count++;
  }
  return streams;
}

Streams::Streams(Communicators& communicators, int rank, std::vector<int> stream_of_group)
    : communicators_(communicators),
      rank_(rank),
      stream_of_group_(std::move(stream_of_group)),
      exchanges_(stream_of_group_.empty() ? 0 : std::ranges::max(stream_of_group_) + 1) {}

void Streams::fork(int group) {
  make_follow(exchange(group), compute(), forked_);
  exchanges_[number_of(group)].apart = true;
}

/// A stream that is being captured may not wait for one that it has not forked.
void Streams::join() {
  for (auto& [stream, apart] : exchanges_) {
    if (std::exchange(apart, false)) make_follow(compute(), stream.get(), joined_);
  }
}

void Streams::record(int group, const Event& event) const {
  check(cudaEventRecord(event.get(), exchange(group)), kOrdering);
}

void Streams::follow(const Event& event) const {
  check(cudaStreamWaitEvent(compute(), event.get(), cudaEventWaitDefault), kOrdering);
}

void Streams::record_marker(int group, std::string_view name) {
  if (added_ == markers_.size()) markers_.push_back({create_event()});
  Marker& marker = markers_[added_++];
  marker.name = name;
  // The host sees an event in a graph only if it is external, a flag that is illegal elsewhere.
  const unsigned flags = capturing() ? cudaEventRecordExternal : cudaEventRecordDefault;
  check(cudaEventRecordWithFlags(marker.event.get(), exchange(group), flags), kOrdering);
}

Streams::Markers Streams::skip_markers() {
  passed_ = added_;
  Markers names(added_);
  for (size_t i = 0; i < added_; ++i) names[i] = markers_[i].name;
  return names;
}

void Streams::rewind_markers(const Markers& names) {
  clear_markers();
  for (const std::string_view name : names) markers_[added_++].name = name;
}

void Streams::pace() {
  if (++launches_ % kLaunchesPerPace != 0 || capturing()) return;
  wait_for_markers(std::exchange(due_, added_));
}

void Streams::drain(cudaStream_t stream) {
  wait_for_markers(added_);
  communicators_.wait(rank_, "its GPU's kernels", [&] { return is_done(cudaStreamQuery(stream)); });
}

bool Streams::capturing() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(compute(), &status), kOrdering);
  return status != cudaStreamCaptureStatusNone;
}

void Streams::wait_for_markers(size_t count) {
  for (; passed_ < count; ++passed_) {
    const Marker& next = markers_[passed_];
    communicators_.wait(rank_, next.name,
                        [&] { return is_done(cudaEventQuery(next.event.get())); });
  }
}

}  // namespace meshc::runtime::cuda
