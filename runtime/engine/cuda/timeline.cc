#include "runtime/engine/cuda/timeline.h"

#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cmath>
#include <utility>

namespace meshc::runtime::cuda {
namespace {

constexpr const char* kTiming = "time a GPU's work";

}  // namespace

void Timeline::label(const char* name) {
  if (std::exchange(in_range_, true)) nvtxRangePop();
  nvtxRangePushA(name);
  label_ = name;
}

void Timeline::end_step() {
  if (std::exchange(in_range_, false)) nvtxRangePop();
  label_ = "";
  leave();
}

void Timeline::enter(Interval::Activity activity) {
  if (!trace_) return;
  if (computing_ && computing_->activity == activity && computing_->label == label_) return;
  const bool adjoins = computing_.has_value();
  leave();
  computing_ = {activity, label_, adjoins ? spans_.back().end : mark(streams_.compute())};
}

void Timeline::leave() { close(computing_, streams_.compute()); }

void Timeline::begin_exchange(int group) {
  if (!trace_) return;
  exchanging_ = {.activity = Interval::Activity::exchange,
                 .label = label_,
                 .begin = mark(streams_.exchange(group)),
                 .group = group};
}

void Timeline::end_exchange() {
  if (exchanging_) close(exchanging_, streams_.exchange(exchanging_->group));
}

/// Events tell only the time between them, so the idle GPU records one that the host watches for.
std::vector<Interval> Timeline::take() {
  if (spans_.empty()) return {};
  streams_.drain(streams_.compute());
  cudaEvent_t anchor = mark(streams_.compute());
  streams_.drain(streams_.compute());
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const auto time_of = [&](cudaEvent_t event) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, event, anchor), kTiming);
    return now.count() - std::llround(milliseconds * 1e6);
  };
  std::vector<Interval> intervals;
  intervals.reserve(spans_.size());
  for (const Span& span : spans_) {
    const bool exchanges = span.activity == Interval::Activity::exchange;
    intervals.push_back({span.activity, span.label, time_of(span.begin), time_of(span.end),
                         exchanges ? streams_.number_of(span.group) : 0});
  }
  spans_.clear();
  used_ = 0;
  return intervals;
}

cudaEvent_t Timeline::mark(cudaStream_t stream) {
  if (used_ == events_.size()) events_.push_back(create_event(cudaEventDefault));
  cudaEvent_t event = events_[used_++].get();
  check(cudaEventRecord(event, stream), kTiming);
  return event;
}

void Timeline::close(std::optional<Span>& span, cudaStream_t stream) {
  if (!span) return;
  span->end = mark(stream);
  spans_.push_back(*std::exchange(span, std::nullopt));
}

}  // namespace meshc::runtime::cuda
