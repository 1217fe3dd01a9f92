// Times a CPU device's steps for --trace, by standing between a step and its collectives.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/collectives/exchange.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cpu {

/// Time inside a call of the collectives counts as waiting. They do not say when an exchange ends,
/// so it is drawn from its call to the next call, or to the end of the wait for it.
class Timeline final : public UniformCollectives {
 public:
  explicit Timeline(const Program& program)
      : latest_(program.groups.size()), marks_(program.marks) {}

  void begin_step(Collectives& inner);
  void label(const char* name);
  void end_step();
  std::vector<Interval> take() { return std::exchange(intervals_, {}); }

  void mark(int group, int slot) override;
  void wait_for(int slot) override;
  void wait() override;

 private:
  /// An exchange, numbered from 1.
  struct Started {
    int64_t number = 0;
    const char* label = "";
  };

  void start(const Exchange& call) override;
  /// Accounts for the time since the last call.
  void spent_on(Interval::Activity activity, const char* label);
  void end_exchange();

  Collectives* inner_ = nullptr;
  const char* label_ = "";
  int64_t accounted_until_ = 0;
  std::optional<Interval> open_exchange_;
  int64_t exchanges_ = 0;
  std::vector<Started> latest_, marks_;  ///< By group, and by slot.
  std::vector<Interval> intervals_;
};

}  // namespace meshc::runtime::cpu
