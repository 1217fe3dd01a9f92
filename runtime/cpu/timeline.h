// Times a CPU device's steps for --trace, by standing between a step and its collectives.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/device.h"

namespace meshc::runtime::cpu {

/// Time inside a call of the collectives counts as waiting. They do not say when an exchange ends,
/// so it is drawn from its call to the next call, or to the end of the next `wait`.
class Timeline final : public Collectives {
 public:
  void begin_step(Collectives& inner);
  void label(const char* name);
  void end_step();
  std::vector<Interval> take() { return std::exchange(intervals_, {}); }

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override;
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override;
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override;
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override;
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override;
  void send(int group, Type type, const void* in, int64_t count, int target) override;
  void recv(int group, Type type, void* out, int64_t count, int source) override;
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override;
  void wait() override;

 private:
  /// Accounts for the time since the last call.
  void spent_on(Interval::Activity activity, const char* label);
  void end_exchange();
  template <class Call>
  void exchange(const Call& call);

  Collectives* inner_ = nullptr;
  const char* label_ = "";
  int64_t accounted_until_ = 0;
  std::optional<Interval> open_exchange_;
  std::vector<Interval> intervals_;
};

}  // namespace meshc::runtime::cpu
