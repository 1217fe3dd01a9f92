#include "runtime/engine/cuda/gpu_collectives.h"

#include <string_view>
#include <utility>

namespace meshc::runtime::cuda {

GpuCollectives::GpuCollectives(const Program& program, const World& world, Streams& streams,
                               Timeline& timeline, NcclExchanges nccl)
    : streams_(streams), timeline_(timeline), nccl_(nccl), slots_(program.marks) {
  for (const Axes& axes : program.groups) {
    groups_.push_back({on_host(world, axes), ExchangeNames(program.mesh, axes)});
    if (groups_.back().on_host && !staged_) staged_.emplace(program, streams);
  }
}

void GpuCollectives::mark(int group, int slot) {
  auto& [state, event] = slots_[slot];
  if (!groups_[group].has_exchanges) {
    state = Slot::State::empty;
  } else if (pending_ && pending_->group == group) {
    state = Slot::State::pending;
  } else {
    streams_.record(group, event);
    state = Slot::State::recorded;
  }
}

void GpuCollectives::wait_for(int slot) {
  auto& [state, event] = slots_[slot];
  if (state == Slot::State::empty) return;
  timeline_.enter(Interval::Activity::wait);
  if (state == Slot::State::pending) finish_on_host();
  streams_.follow(event);
  timeline_.leave();
  state = Slot::State::empty;
}

void GpuCollectives::wait() {
  timeline_.enter(Interval::Activity::wait);
  finish_on_host();
  streams_.join();
  timeline_.leave();
  for (Group& group : groups_) group.has_exchanges = false;
  for (Slot& slot : slots_) slot.state = Slot::State::empty;
}

void GpuCollectives::start(const Exchange& exchange) {
  finish_on_host();
  Group& group = groups_[exchange.group];
  group.has_exchanges = true;
  streams_.fork(exchange.group);
  timeline_.begin_exchange(exchange.group);
  if (group.on_host) {
    pending_ = exchange;
    tensors_.clear();
    exchange.for_each_tensor([&](const Transfer& tensor) { tensors_.push_back(tensor); });
    return;
  }
  const std::string_view name = group.names[exchange.kind];
  nccl_.queue(exchange, name, streams_.exchange(exchange.group));
  streams_.record_marker(exchange.group, name);
  timeline_.end_exchange();
}

void GpuCollectives::finish_on_host() {
  if (!pending_) return;
  const Exchange exchange = *std::exchange(pending_, std::nullopt);
  staged_->run(exchange, tensors_, *host_);
  timeline_.end_exchange();
  for (auto& [state, event] : slots_) {
    if (state != Slot::State::pending) continue;
    streams_.record(exchange.group, event);
    state = Slot::State::recorded;
  }
}

}  // namespace meshc::runtime::cuda
