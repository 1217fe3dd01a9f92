// The exchanges that a generated function issues. runtime/collectives implements them.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// One tensor of a bucket.
struct Summand {
  void* data;
  int64_t count;
};

/// Exchanges among the devices of one of `Program::groups`. Buffers are dense, and `count` is in
/// elements. Only `all_reduce` may work in place. Every member gets the same bits from a reduction.
///
/// A call starts an exchange once the device's earlier work is done, and exchanges run in order.
/// Until `wait`, the step leaves their outputs alone and only reads their inputs.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                          int64_t count) = 0;
  /// Member i's `count` elements land at `out + i * count`.
  virtual void all_gather(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Member i gets the sum of everyone's `count` elements at `in + i * count`.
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
  /// The device's later work follows every exchange that has started. Each step ends waited.
  virtual void wait() {}
};

}  // namespace meshc::runtime
