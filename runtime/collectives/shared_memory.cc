#include "runtime/collectives/shared_memory.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "runtime/base/mesh.h"
#include "runtime/base/types.h"
#include "runtime/collectives/barrier.h"
#include "runtime/collectives/combine.h"
#include "runtime/collectives/point_to_point.h"

namespace meshc::runtime {

/// Where the members of one group show each other their buffers.
struct GroupState {
  GroupState(int size, bool may_spin)
      : barrier(size, may_spin), point_to_point(size), inputs(size), outputs(size) {}

  Barrier barrier;
  PointToPoint point_to_point;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

namespace {

/// A total of this size stays in the first-level cache while it is copied to every member.
constexpr int64_t kBlockBytes = 8192;

}  // namespace

class SharedMemory::Connection final : public Collectives {
 public:
  explicit Connection(std::vector<Membership> memberships) : memberships_(std::move(memberships)) {}

  // Only its owner reads or writes a chunk, in any member's buffer, so this can work in place.
  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const GroupState& all, int self) {
      const int64_t lines = (bytes + kCacheLine - 1) / kCacheLine;
      const auto chunk_begin = [&](int member) {
        return std::min(bytes, lines * member / std::ssize(all.inputs) * kCacheLine);
      };
      const int64_t end = chunk_begin(self + 1);
      alignas(kCacheLine) std::array<std::byte, kBlockBytes> total;
      for (int64_t at = chunk_begin(self); at < end; at += kBlockBytes) {
        const int64_t size = std::min(kBlockBytes, end - at);
        combine(type, reduction, all.inputs, at, total.data(), size / size_of(type));
        for (std::byte* output : all.outputs) std::memcpy(output + at, total.data(), size);
      }
    });
  }

  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const GroupState& all, int self) {
      for (int64_t i = 0; i < std::ssize(all.inputs); ++i) {
        std::copy_n(all.inputs[i], bytes, all.outputs[self] + (i * bytes));
      }
    });
  }

  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const GroupState& all, int self) {
      combine(type, Reduction::sum, all.inputs, self * bytes, all.outputs[self], count);
    });
  }

  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const GroupState& all, int self) {
      for (int64_t i = 0; i < std::ssize(all.inputs); ++i) {
        std::copy_n(all.inputs[i] + (self * bytes), bytes, all.outputs[self] + (i * bytes));
      }
    });
  }

  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int /*target*/) override {
    exchange(group, in, out, [&](const GroupState& all, int self) {
      std::copy_n(all.inputs[source], count * size_of(type), all.outputs[self]);
    });
  }

  void send(int group, Type /*type*/, const void* in, int64_t /*count*/, int target) override {
    const auto [state, self] = memberships_[group];
    state->point_to_point.send(self, target, in);
  }

  void recv(int group, Type type, void* out, int64_t count, int source) override {
    const auto [state, self] = memberships_[group];
    state->point_to_point.receive(source, self, out, count * size_of(type));
  }

 private:
  /// Runs `work` once all members' buffers are in view, and returns once nobody uses them.
  template <class Work>
  void exchange(int group, const void* in, void* out, Work work) {
    const auto [state, index] = memberships_[group];
    state->inputs[index] = static_cast<const std::byte*>(in);
    state->outputs[index] = static_cast<std::byte*>(out);
    state->barrier.wait_unless_aborted();
    work(*state, index);
    state->barrier.wait();
  }

  std::vector<Membership> memberships_;
};

SharedMemory::SharedMemory(const Program& program, bool may_spin)
    : memberships_(device_count(program.mesh)) {
  for (const Axes& axes : program.groups) {
    for (int rank = 0; std::cmp_less(rank, memberships_.size()); ++rank) {
      if (group_index(program.mesh, axes, rank) != 0) continue;
      const std::vector<int> members = group_members(program.mesh, axes, rank);
      groups_.push_back(std::make_unique<GroupState>(static_cast<int>(members.size()), may_spin));
      int index = 0;
      for (const int member : members) {
        memberships_[member].push_back({.state = groups_.back().get(), .index = index++});
      }
    }
  }
}

SharedMemory::~SharedMemory() = default;

std::unique_ptr<Collectives> SharedMemory::connect(int rank) {
  return std::make_unique<Connection>(memberships_[rank]);
}

void SharedMemory::abort() {
  for (const auto& state : groups_) {
    state->barrier.abort();
    state->point_to_point.abort();
  }
}

}  // namespace meshc::runtime
