#include "runtime/cpu/timeline.h"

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
void Timeline::exchange(const Call& call) {
  spent_on(compute, label_);
  end_exchange();
  open_exchange_ = {Interval::Activity::exchange, label_, accounted_until_};
  call();
  spent_on(Interval::Activity::wait, label_);
}

void Timeline::all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                          int64_t count) {
  exchange([&] { inner_->all_reduce(group, type, reduction, in, out, count); });
}

void Timeline::all_gather(int group, Type type, const void* in, void* out, int64_t count) {
  exchange([&] { inner_->all_gather(group, type, in, out, count); });
}

void Timeline::reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) {
  exchange([&] { inner_->reduce_scatter(group, type, in, out, count); });
}

void Timeline::all_to_all(int group, Type type, const void* in, void* out, int64_t count) {
  exchange([&] { inner_->all_to_all(group, type, in, out, count); });
}

void Timeline::permute(int group, Type type, const void* in, void* out, int64_t count, int source,
                       int target) {
  exchange([&] { inner_->permute(group, type, in, out, count, source, target); });
}

void Timeline::send(int group, Type type, const void* in, int64_t count, int target) {
  exchange([&] { inner_->send(group, type, in, count, target); });
}

void Timeline::recv(int group, Type type, void* out, int64_t count, int source) {
  exchange([&] { inner_->recv(group, type, out, count, source); });
}

void Timeline::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  exchange([&] { inner_->sum_bucket(group, type, bucket); });
}

void Timeline::wait() {
  if (!open_exchange_) return inner_->wait();
  spent_on(compute, label_);
  inner_->wait();
  spent_on(Interval::Activity::wait, open_exchange_->label);
  end_exchange();
}

}  // namespace meshc::runtime::cpu
