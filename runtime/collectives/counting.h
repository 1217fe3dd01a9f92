// Collectives that count what they pass on.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/collectives/exchange.h"

namespace meshc::runtime {

/// Calls that are alike. `elements` and `bytes` are all that enters one of them. A bucket is one
/// call.
struct CollectiveCount {
  std::string_view kind;
  Axes axes;
  int64_t elements, bytes;
  int64_t count;
};

class CountingCollectives final : public UniformCollectives {
 public:
  CountingCollectives(const Program& program, Collectives& inner)
      : program_(&program), inner_(&inner) {}

  /// In the order of their first calls.
  const std::vector<CollectiveCount>& counts() const { return counts_; }

  void mark(int group, int slot) override { inner_->mark(group, slot); }
  void wait_for(int slot) override { inner_->wait_for(slot); }
  void wait() override { inner_->wait(); }

 private:
  void start(const Exchange& exchange) override;
  void record(std::string_view kind, int group, Type type, int64_t elements);

  const Program* program_;
  Collectives* inner_;
  std::vector<CollectiveCount> counts_;
};

}  // namespace meshc::runtime
