#include "runtime/cuda/gpu_collectives.h"

#include <string_view>

namespace meshc::runtime::cuda {

using Kind = Exchange::Kind;

GpuCollectives::GpuCollectives(const Program& program, const World& world, Streams& streams,
                               Timeline& timeline, NcclExchanges nccl)
    : streams_(streams), timeline_(timeline), nccl_(nccl) {
  for (const Axes& axes : program.groups) {
    std::string over;
    for (const int axis : axes)
      over.append(over.empty() ? " over " : ",").append(program.mesh[axis].name);
    groups_.push_back({on_host(world, axes),
                       {"all_reduce" + over, "all_gather" + over, "reduce_scatter" + over,
                        "all_to_all" + over, "permute" + over, "send" + over, "recv" + over}});
    if (groups_.back().on_host && !staged_) staged_.emplace(program, streams);
  }
}

void GpuCollectives::all_reduce(int group, Type type, Reduction reduction, const void* in,
                                void* out, int64_t count) {
  start({Kind::all_reduce, group, type, in, out, count, reduction});
}

void GpuCollectives::all_gather(int group, Type type, const void* in, void* out, int64_t count) {
  start({Kind::all_gather, group, type, in, out, count});
}

void GpuCollectives::reduce_scatter(int group, Type type, const void* in, void* out,
                                    int64_t count) {
  start({Kind::reduce_scatter, group, type, in, out, count});
}

void GpuCollectives::all_to_all(int group, Type type, const void* in, void* out, int64_t count) {
  start({Kind::all_to_all, group, type, in, out, count});
}

void GpuCollectives::permute(int group, Type type, const void* in, void* out, int64_t count,
                             int source, int target) {
  start({Kind::permute, group, type, in, out, count, Reduction::sum, source, target});
}

void GpuCollectives::send(int group, Type type, const void* in, int64_t count, int target) {
  start({.kind = Kind::send,
         .group = group,
         .type = type,
         .in = in,
         .count = count,
         .target = target});
}

void GpuCollectives::recv(int group, Type type, void* out, int64_t count, int source) {
  start({.kind = Kind::recv,
         .group = group,
         .type = type,
         .out = out,
         .count = count,
         .source = source});
}

void GpuCollectives::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  if (bucket.empty()) return;
  finish_on_host();
  for (const auto [data, count] : bucket)
    pending_.push_back({Kind::all_reduce, group, type, data, data, count});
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
  const std::string_view name = group.names[static_cast<size_t>(pending_.front().kind)];
  nccl_.queue(pending_, name);
  pending_.clear();
  streams_.add_milestone(name);
  timeline_.end_exchange();
}

void GpuCollectives::finish_on_host() {
  for (const Exchange& exchange : pending_) staged_->run(exchange, *host_);
  pending_.clear();
  timeline_.end_exchange();
}

}  // namespace meshc::runtime::cuda
