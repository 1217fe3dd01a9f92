#include "runtime/collectives/counting.h"

#include "runtime/base/mesh.h"
#include "runtime/base/types.h"

namespace meshc::runtime {

void CountingCollectives::start(const Exchange& exchange) {
  const int blocks =
      exchange.reads_blocks() ? group_size(program_->mesh, program_->groups[exchange.group]) : 1;
  int64_t elements = 0;
  exchange.for_each_tensor([&](const Transfer& tensor) { elements += tensor.count * blocks; });
  record(kind_name(exchange.kind), exchange.group, exchange.type, elements);
  exchange.start_on(*inner_);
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

}  // namespace meshc::runtime
