#include "runtime/engine/cuda/gpu_collectives.h"

#include <string_view>

namespace meshc::runtime::cuda {

GpuCollectives::GpuCollectives(const Program& program, const World& world, Streams& streams,
                               Timeline& timeline, NcclExchanges nccl)
    : streams_(streams), timeline_(timeline), nccl_(nccl) {
  for (const Axes& axes : program.groups) {
    groups_.push_back({on_host(world, axes), ExchangeNames(program.mesh, axes)});
    if (groups_.back().on_host && !staged_) staged_.emplace(program, streams);
  }
}

void GpuCollectives::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  if (bucket.empty()) return;
  finish_on_host();
  for (const auto [data, count] : bucket) {
    pending_.push_back({Exchange::Kind::all_reduce, group, type, data, data, count});
  }
  start_pending();
}

void GpuCollectives::wait() {
  timeline_.enter(Interval::Activity::wait);
  finish_on_host();
  streams_.join();
  timeline_.leave();
}

void GpuCollectives::start(const Exchange& exchange) {
  finish_on_host();
  pending_.push_back(exchange);
  start_pending();
}

void GpuCollectives::start_pending() {
  streams_.fork();
  timeline_.begin_exchange();
  const Group& group = groups_[pending_.front().group];
  if (group.on_host) return;
  const std::string_view name = group.names[pending_.front().kind];
  nccl_.queue(pending_, name);
  pending_.clear();
  streams_.record_marker(name);
  timeline_.end_exchange();
}

void GpuCollectives::finish_on_host() {
  for (const Exchange& exchange : pending_) staged_->run(exchange, *host_);
  pending_.clear();
  timeline_.end_exchange();
}

}  // namespace meshc::runtime::cuda
