// Which accesses to memory are certain to precede which.
//
// Work runs one piece at a time, and time is counted in epochs: a new one starts with each
// operation of a stream, each block of a kernel, and each barrier that a block passes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace meshc::emulator {

/// For each stream, the last of its epochs known to have ended.
class Clock {
 public:
  bool covers(size_t stream, uint64_t epoch) const {
    return epoch <= (stream < epochs_.size() ? epochs_[stream] : 0);
  }
  void advance(size_t stream, uint64_t epoch) {
    if (epochs_.size() <= stream) epochs_.resize(stream + 1);
    epochs_[stream] = std::max(epochs_[stream], epoch);
  }
  void join(const Clock& other) {
    for (size_t stream = 0; stream < other.epochs_.size(); ++stream) {
      advance(stream, other.epochs_[stream]);
    }
  }

 private:
  std::vector<uint64_t> epochs_;
};

inline constexpr int kEpochBits = 34;
inline constexpr int kStreamBits = 16;

/// To one word of memory. All zero stands for none.
struct Access {
  uint64_t epoch : kEpochBits;
  uint64_t stream : kStreamBits;
  uint64_t thread : 10;
  uint64_t bytes : 4;  ///< A bit for each byte of the word.
};

/// Who is running.
struct Actor {
  const char* operation;
  const Clock* clock;
  int gpu;
  uint32_t stream, thread;
  uint64_t operation_start, block_start, epoch;

  void start_block() {
    block_start = ++epoch;
    thread = 0;
  }
  void pass_barrier() { ++epoch; }
  Access access(uint32_t bytes) const { return {epoch, stream, thread, bytes}; }

  bool follows(Access earlier) const {
    if (earlier.epoch >= block_start) return earlier.epoch < epoch || earlier.thread == thread;
    if (earlier.epoch >= operation_start) return false;
    return clock->covers(earlier.stream, earlier.epoch);
  }
};

inline Actor actor;

}  // namespace meshc::emulator
