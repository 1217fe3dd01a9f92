#include "runtime/collectives/shared_memory.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "runtime/collectives/barrier.h"
#include "runtime/collectives/combine.h"
#include "runtime/mesh.h"
#include "runtime/types.h"

namespace meshc::runtime {

/// Where the members of one group show each other their buffers.
struct Meeting {
  struct alignas(64) Buffers {
    const std::byte* in;
    std::byte* out;
  };

  Meeting(int size, bool may_spin) : barrier(size, may_spin), members(size) {}

  Barrier barrier;
  std::vector<Buffers> members;
};

namespace {

using Members = std::vector<Meeting::Buffers>;

constexpr int64_t kCacheLine = 64;
/// A running total of this size stays in the first-level cache while every member is added to it.
constexpr int64_t kBlockBytes = 8192;

/// Reduces bytes [begin, end) of all members' inputs, and hands over the result block by block.
template <class Deliver>
void reduce(const Members& members, Type type, Reduction reduction, int64_t begin, int64_t end,
            Deliver deliver) {
  alignas(kCacheLine) std::array<std::byte, kBlockBytes> total;
  for (int64_t at = begin; at < end; at += kBlockBytes) {
    const int64_t bytes = std::min(kBlockBytes, end - at);
    std::memcpy(total.data(), members[0].in + at, bytes);
    for (size_t i = 1; i < members.size(); ++i) {
      combine(type, reduction, total.data(), members[i].in + at, bytes / size_of(type));
    }
    deliver(at, total.data(), bytes);
  }
}

}  // namespace

class SharedMemory::Connection final : public Collectives {
 public:
  explicit Connection(std::vector<Seat> seats) : seats_(std::move(seats)) {}

  // Only its owner reads or writes a chunk, in any member's buffer, so this can work in place.
  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const Members& members, int self) {
      const int64_t lines = (bytes + kCacheLine - 1) / kCacheLine;
      const auto chunk_begin = [&](int member) {
        return std::min(bytes, lines * member / std::ssize(members) * kCacheLine);
      };
      reduce(members, type, reduction, chunk_begin(self), chunk_begin(self + 1),
             [&](int64_t at, const std::byte* total, int64_t size) {
               for (const auto& member : members) std::memcpy(member.out + at, total, size);
             });
    });
  }

  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const Members& members, int self) {
      for (int64_t i = 0; i < std::ssize(members); ++i) {
        std::copy_n(members[i].in, bytes, members[self].out + (i * bytes));
      }
    });
  }

  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const Members& members, int self) {
      const int64_t begin = self * bytes;
      reduce(members, type, Reduction::sum, begin, begin + bytes,
             [&](int64_t at, const std::byte* total, int64_t size) {
               std::memcpy(members[self].out + (at - begin), total, size);
             });
    });
  }

  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t bytes = count * size_of(type);
    exchange(group, in, out, [&](const Members& members, int self) {
      for (int64_t i = 0; i < std::ssize(members); ++i) {
        std::copy_n(members[i].in + (self * bytes), bytes, members[self].out + (i * bytes));
      }
    });
  }

  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int /*target*/) override {
    exchange(group, in, out, [&](const Members& members, int self) {
      std::copy_n(members[source].in, count * size_of(type), members[self].out);
    });
  }

 private:
  /// Runs `work` once all members' buffers are in view, and returns once nobody uses them.
  template <class Work>
  void exchange(int group, const void* in, void* out, Work work) {
    const auto [meeting, index] = seats_[group];
    meeting->members[index] = {.in = static_cast<const std::byte*>(in),
                               .out = static_cast<std::byte*>(out)};
    meeting->barrier.wait_unless_aborted();
    work(meeting->members, index);
    meeting->barrier.wait();
  }

  std::vector<Seat> seats_;
};

SharedMemory::SharedMemory(const Program& program, bool may_spin)
    : seats_(device_count(program.mesh)) {
  for (const Axes& axes : program.groups) {
    for (int rank = 0; std::cmp_less(rank, seats_.size()); ++rank) {
      if (group_index(program.mesh, axes, rank) != 0) continue;
      const std::vector<int> members = group_members(program.mesh, axes, rank);
      meetings_.push_back(std::make_unique<Meeting>(static_cast<int>(members.size()), may_spin));
      int index = 0;
      for (const int member : members) {
        seats_[member].push_back({.meeting = meetings_.back().get(), .index = index++});
      }
    }
  }
}

SharedMemory::~SharedMemory() = default;

std::unique_ptr<Collectives> SharedMemory::connect(int rank) {
  return std::make_unique<Connection>(seats_[rank]);
}

void SharedMemory::abort() {
  for (const auto& meeting : meetings_) meeting->barrier.abort();
}

}  // namespace meshc::runtime
