// The exchanges that a generated function issues. runtime/collectives implements them.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// One tensor of a bucket that is summed in place.
struct Summand {
  void* data;
  int64_t count;
};

/// One tensor of a bucket of all-gathers or reduce-scatters, with the arguments of the single call.
struct Transfer {
  const void* in;
  void* out;
  int64_t count;
};

/// Exchanges among the devices of one of `Program::groups`. Buffers are dense, and `count` is in
/// elements. Only reductions may work in place. Every member gets the same bits from a reduction.
///
/// A call starts an exchange once the device's earlier work is done. Those of one group run in
/// order, and those of different groups may run side by side. Until it has waited for an exchange,
/// the step leaves its output alone and only reads its input, and so do other groups' exchanges.
/// The devices' calls must not deadlock even if each were to return only once it is complete.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                          int64_t count) = 0;
  /// Member i's `count` elements land at `out + i * count`.
  virtual void all_gather(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Member i gets the sum of everyone's `count` elements at `in + i * count`. Its `out` may be
  /// that very block, and the rest of `in` is then unspecified afterwards.
  virtual void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Member i's block j of `count` elements becomes member j's block i.
  virtual void all_to_all(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Receives from member `source` and sends to member `target`; either may be the caller.
  virtual void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
                       int target) = 0;
  /// Only these two different members take part. A send may not finish until its `recv` has begun.
  virtual void send(int group, Type type, const void* in, int64_t count, int target) = 0;
  virtual void recv(int group, Type type, void* out, int64_t count, int source) = 0;
  /// One all-reduce that sums several tensors in place. `bucket` itself need not outlive the call.
  virtual void sum_bucket(int group, Type type, std::span<const Summand> bucket) {
    for (const auto [data, count] : bucket) {
      all_reduce(group, type, Reduction::sum, data, data, count);
    }
  }
  /// Several all-gathers, or several reduce-scatters, as one call. No tensor overlaps another.
  virtual void gather_bucket(int group, Type type, std::span<const Transfer> bucket) {
    for (const auto [in, out, count] : bucket) all_gather(group, type, in, out, count);
  }
  virtual void scatter_bucket(int group, Type type, std::span<const Transfer> bucket) {
    for (const auto [in, out, count] : bucket) reduce_scatter(group, type, in, out, count);
  }

  // These three do nothing where an exchange is complete when its call returns.

  /// Remembers the point after all exchanges that this device has started on `group`, in the place
  /// of whatever `slot` held. Slots are below `Program::marks`.
  virtual void mark(int group [[maybe_unused]], int /*slot*/) {}
  /// The device's later work follows the exchanges that `slot` marks, and need not follow others.
  /// This empties the slot, and does nothing if it is empty.
  virtual void wait_for(int /*slot*/) {}
  /// The device's later work follows every exchange that has started, and all slots are empty. Each
  /// function ends with it.
  virtual void wait() {}
};

}  // namespace meshc::runtime
