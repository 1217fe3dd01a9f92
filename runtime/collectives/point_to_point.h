// Copies from one thread of a group to another, without the rest of the group.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

namespace meshc::runtime {

class PointToPoint {
 public:
  explicit PointToPoint(int members) : pending_(members) {}

  /// Both return once the copy is made. After `abort`, both throw `Error` unless it has begun.
  void send(int source, int target, const void* data);
  void receive(int source, int target, void* data, int64_t bytes);
  void abort();

 private:
  struct PendingSend {
    enum class State : uint8_t { none, open, copying };
    State state = State::none;
    int target = 0;
    const void* data = nullptr;
  };

  std::mutex mutex_;  ///< Guards all below.
  std::condition_variable changed_;
  std::vector<PendingSend> pending_;  ///< By source.
  bool aborted_ = false;
};

}  // namespace meshc::runtime
