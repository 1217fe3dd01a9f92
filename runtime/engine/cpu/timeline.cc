#include "runtime/engine/cpu/timeline.h"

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

template <class Call>
void Timeline::time_call(const Call& call) {
  spent_on(compute, label_);
  end_exchange();
  open_exchange_ = {Interval::Activity::exchange, label_, accounted_until_};
  call();
  spent_on(Interval::Activity::wait, label_);
}

void Timeline::start(const Exchange& call) {
  time_call([&] { call.start_on(*inner_); });
}

void Timeline::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  time_call([&] { inner_->sum_bucket(group, type, bucket); });
}

void Timeline::wait() {
  if (!open_exchange_) return inner_->wait();
  spent_on(compute, label_);
  inner_->wait();
  spent_on(Interval::Activity::wait, open_exchange_->label);
  end_exchange();
}

}  // namespace meshc::runtime::cpu
