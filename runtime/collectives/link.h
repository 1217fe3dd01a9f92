// Messages between the processes of a job, which is all that the collectives need of a library.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "runtime/base/error.h"

namespace meshc::runtime {

/// A connection has broken, which is most often caused by another process's failure.
struct LostPeer : Error {
  using Error::Error;
};

/// Messages between two ranks arrive in order. Each has from 1 to 2^31 - 1 bytes.
class Link {
 public:
  virtual ~Link() = default;

  virtual void send(int rank, const std::byte* data, int64_t bytes) = 0;
  virtual void receive(int rank, std::byte* data, int64_t bytes) = 0;
  /// Starts whatever has yet to start and waits for all, or throws `LostPeer`. While `urgent`, the
  /// process has nothing else to do.
  virtual void complete(const std::atomic<bool>& urgent) = 0;
};

}  // namespace meshc::runtime
