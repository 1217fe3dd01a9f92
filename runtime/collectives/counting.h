// Collectives that count what they pass on.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/device.h"

namespace meshc::runtime {

/// Calls that are alike. `elements` and `bytes` are all that enters one of them.
struct CollectiveCount {
  std::string_view kind;
  Axes axes;
  int64_t elements, bytes;
  int64_t count;
};

class CountingCollectives final : public Collectives {
 public:
  CountingCollectives(const Program& program, Collectives& inner)
      : program_(&program), inner_(&inner) {}

  /// In the order of their first calls.
  const std::vector<CollectiveCount>& counts() const { return counts_; }

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override;
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override;
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override;
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override;
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override;
  void send(int group, Type type, const void* in, int64_t count, int target) override;
  void recv(int group, Type type, void* out, int64_t count, int source) override;
  /// Counts as one all-reduce of all its tensors.
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override;
  void wait() override { inner_->wait(); }

 private:
  void record(std::string_view kind, int group, Type type, int64_t elements);
  int members(int group) const;

  const Program* program_;
  Collectives* inner_;
  std::vector<CollectiveCount> counts_;
};

}  // namespace meshc::runtime
