#include "runtime/engine/cpu/timeline.h"

#include <algorithm>
#include <chrono>

namespace meshc::runtime::cpu {
namespace {

using enum Interval::Activity;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

void Timeline::begin_step(Collectives& inner) {
  inner_ = &inner;
  label_ = "step";
  accounted_until_ = now();
}

void Timeline::label(const char* name) {
  spent_on(compute, label_);
  label_ = name;
}

void Timeline::end_step() {
  spent_on(compute, label_);
  end_exchange();
}

void Timeline::spent_on(Interval::Activity activity, const char* label) {
  const int64_t begin = std::exchange(accounted_until_, now());
  intervals_.push_back({activity, label, begin, accounted_until_});
}

void Timeline::end_exchange() {
  if (!open_exchange_) return;
  open_exchange_->end = accounted_until_;
  intervals_.push_back(*std::exchange(open_exchange_, std::nullopt));
}

void Timeline::start(const Exchange& call) {
  spent_on(compute, label_);
  end_exchange();
  open_exchange_ = {Interval::Activity::exchange, label_, accounted_until_};
  latest_[call.group] = {.number = ++exchanges_, .label = label_};
  call.start_on(*inner_);
  spent_on(Interval::Activity::wait, label_);
}

void Timeline::mark(int group, int slot) {
  marks_[slot] = latest_[group];
  inner_->mark(group, slot);
}

void Timeline::wait_for(int slot) {
  const Started marked = std::exchange(marks_[slot], {});
  if (marked.number == 0) return inner_->wait_for(slot);
  spent_on(compute, label_);
  inner_->wait_for(slot);
  spent_on(Interval::Activity::wait, marked.label);
  if (marked.number == exchanges_) end_exchange();
}

void Timeline::wait() {
  std::ranges::fill(latest_, Started{});
  std::ranges::fill(marks_, Started{});
  if (!open_exchange_) return inner_->wait();
  spent_on(compute, label_);
  inner_->wait();
  spent_on(Interval::Activity::wait, open_exchange_->label);
  end_exchange();
}

}  // namespace meshc::runtime::cpu
