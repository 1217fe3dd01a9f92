// Marks the work in which a busy processor is proof of progress. Elsewhere it may be a library or a
// driver that spins while it is stuck.
#pragma once

#include <atomic>
#include <cstdint>

namespace meshc::runtime {

/// A scope of the main thread that only computes, or waits in collectives. Scopes do not nest.
class Computing {
 public:
  Computing() { ++edges_; }
  ~Computing() { ++edges_; }
  Computing(const Computing&) = delete;
  Computing& operator=(const Computing&) = delete;

  /// How often a scope has begun or ended, so odd within one.
  static uint64_t edges() { return edges_; }

 private:
  static inline std::atomic<uint64_t> edges_ = 0;
};

}  // namespace meshc::runtime
