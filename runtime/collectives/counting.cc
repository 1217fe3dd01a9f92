#include "runtime/collectives/counting.h"

#include "runtime/mesh.h"
#include "runtime/types.h"

namespace meshc::runtime {

void CountingCollectives::all_reduce(int group, Type type, Reduction reduction, const void* in,
                                     void* out, int64_t count) {
  record("all_reduce", group, type, count);
  inner_->all_reduce(group, type, reduction, in, out, count);
}

void CountingCollectives::all_gather(int group, Type type, const void* in, void* out,
                                     int64_t count) {
  record("all_gather", group, type, count);
  inner_->all_gather(group, type, in, out, count);
}

void CountingCollectives::reduce_scatter(int group, Type type, const void* in, void* out,
                                         int64_t count) {
  record("reduce_scatter", group, type, count * members(group));
  inner_->reduce_scatter(group, type, in, out, count);
}

void CountingCollectives::all_to_all(int group, Type type, const void* in, void* out,
                                     int64_t count) {
  record("all_to_all", group, type, count * members(group));
  inner_->all_to_all(group, type, in, out, count);
}

void CountingCollectives::permute(int group, Type type, const void* in, void* out, int64_t count,
                                  int source, int target) {
  record("permute", group, type, count);
  inner_->permute(group, type, in, out, count, source, target);
}

void CountingCollectives::send(int group, Type type, const void* in, int64_t count, int target) {
  record("send", group, type, count);
  inner_->send(group, type, in, count, target);
}

void CountingCollectives::recv(int group, Type type, void* out, int64_t count, int source) {
  record("recv", group, type, count);
  inner_->recv(group, type, out, count, source);
}

void CountingCollectives::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  int64_t elements = 0;
  for (const Summand& summand : bucket) elements += summand.count;
  record("all_reduce", group, type, elements);
  inner_->sum_bucket(group, type, bucket);
}

void CountingCollectives::record(std::string_view kind, int group, Type type, int64_t elements) {
  const Axes& axes = program_->groups[group];
  const int64_t bytes = elements * size_of(type);
  for (CollectiveCount& seen : counts_) {
    if (seen.kind == kind && seen.axes == axes && seen.elements == elements &&
        seen.bytes == bytes) {
      ++seen.count;
      return;
    }
  }
  counts_.push_back({.kind = kind, .axes = axes, .elements = elements, .bytes = bytes, .count = 1});
}

int CountingCollectives::members(int group) const {
  return group_size(program_->mesh, program_->groups[group]);
}

}  // namespace meshc::runtime
