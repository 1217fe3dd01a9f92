#include "runtime/training/stop_signal.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <string>
#include <vector>

namespace meshc::runtime {
namespace {

using namespace std::chrono_literals;

/// mpirun kills its ranks a second after it has passed SIGTERM on.
constexpr std::chrono::nanoseconds kLeastSilence = 200ms;
constexpr std::chrono::nanoseconds kMostSilence = 5s;
/// Between those limits, talking takes a hundredth of the time.
constexpr int kSilencePerTalk = 100;

std::atomic<bool> is_signalled = false;

void on_signal(int /*signal*/) { is_signalled = true; }

}  // namespace

void catch_stop_signals() {
  is_signalled = false;
  std::signal(SIGTERM, on_signal);
  std::signal(SIGUSR1, on_signal);
}

bool StopSignal::is_agreed(int64_t step, bool must_talk) {
  if (world_->processes() == 1) return is_signalled;
  if (step < next_talk_step_ && !must_talk) return false;
  std::string word = is_signalled ? "!" : ".";
  if (world_->process() == 0) word += std::to_string(steps_until_next_talk(step));
  const Clock::time_point start = Clock::now();
  const std::vector<std::string> words = world_->exchange("agreeing whether to stop", word);
  last_talk_end_ = Clock::now();
  last_talk_duration_ = last_talk_end_ - start;
  last_talk_step_ = step;
  next_talk_step_ = step + std::stoll(words[0].substr(1));
  return std::ranges::any_of(words, [](const std::string& said) { return said[0] == '!'; });
}

int64_t StopSignal::steps_until_next_talk(int64_t step) const {
  if (next_talk_step_ == 0) return 1;
  const int64_t steps = std::max<int64_t>(step - last_talk_step_, 1);
  const std::chrono::nanoseconds pace = (Clock::now() - last_talk_end_) / steps + 1ns;
  const auto silence = std::clamp<std::chrono::nanoseconds>(kSilencePerTalk * last_talk_duration_,
                                                            kLeastSilence, kMostSilence);
  // A few quick steps do not prove that many will be.
  return std::clamp<int64_t>(silence / pace, 1, 2 * steps);
}

}  // namespace meshc::runtime
