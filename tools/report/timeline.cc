#include "ir/spmd/pipeline.h"
#include "tools/base/diagnostics.h"
#include "tools/report/sections.h"

using namespace mlir;
using meshc::spmd::Turn;
using nlohmann::json;

namespace meshc {
namespace {

/// Times are whole numbers of these parts of their chart, which keeps them short.
constexpr double kTicks = 1e7;
/// Of all stages together, of the step's ops, and of all segments' ops together.
constexpr size_t kStageSpans = 210'000, kStepSpans = 20'000, kSegmentSpans = 20'000;
constexpr size_t kMaxStages = 64, kMaxSegments = 17, kMaxLabels = 2000, kMaxBins = 1000;

/// The page gives each kind its colour.
struct Activity {
  std::string kind, label;
  auto operator<=>(const Activity&) const = default;
};

struct Span {
  double begin, end;
  size_t activity;
  int32_t microbatch = -1;
};

/// At most `most` of the numbers below `count`, evenly spaced, with the first and the last.
std::vector<size_t> sample(size_t count, size_t most) {
  std::vector<size_t> chosen(std::min(count, most));
  for (size_t i = 1; i < chosen.size(); ++i) chosen[i] = i * (count - 1) / (chosen.size() - 1);
  return chosen;
}

std::string kindOf(Operation* op) {
  if (spmd::isCollective(op)) return "exchange";
  const std::optional<Work> work = workOf(op, /*tile=*/1);
  if (!work) return "loop";
  if (work->kind == Work::Kind::Loop) return "kernel";
  return work->kind == Work::Kind::Product ? "product" : "attention";
}

/// Segments are numbered as ir/spmd/timetable.h says.
Activity activityOfSegment(size_t segment, size_t segments, bool trains) {
  const size_t turning = trains ? segments / 2 : segments - 1;
  if (segment == turning && !trains)
    return {"forward", turning == 0 ? "Forward" : "After the layers"};
  if (segments == 1) return {"both", "Forward and backward"};
  if (segment == turning) return {"both", "After the layers: the loss and its gradient"};
  const size_t mirrored = segment < turning ? segment : 2 * turning - segment;
  const std::string stack = turning == 2 ? "the layers" : say("stack {0}", mirrored / 2 + 1);
  const std::string place = (mirrored % 2 == 1 ? "through " : "before ") + stack;
  if (segment < turning) return {"forward", "Forward, " + place};
  return {"backward", "Backward, " + place};
}

/// The last loop over microbatches. One before it only takes sums of the inputs.
const Timeline::Interval* mainLoop(const Timeline& timeline) {
  for (const Timeline::Interval& interval : llvm::reverse(timeline.step)) {
    if (timeline.loops.contains(interval.op)) return &interval;
  }
  return nullptr;
}

class Charts {
 public:
  explicit Charts(bool trains) : trains(trains) {}

  json ofOps(const std::string& name, ArrayRef<Timeline::Interval> intervals, double seconds,
             size_t allowance) {
    std::vector<Span> computing, exchanging;
    for (const auto& [track, op, begin, end] : intervals) {
      (track == Timeline::Interval::Track::Compute ? computing : exchanging)
          .push_back({begin, end, indexOf(op)});
    }
    return {{"name", name},
            {"seconds", seconds},
            {"lanes", json::array({lane("compute", computing, seconds, allowance / 2),
                                   lane("communication", exchanging, seconds, allowance / 2)})}};
  }

  json lanesOfStages(const Timeline::Loop& loop, double seconds) {
    const std::vector<size_t> shown = sample(loop.stages.size(), kMaxStages);
    json lanes = json::array();
    for (const size_t stage : shown) {
      std::vector<Span> spans;
      for (const auto& [turn, begin, end] : loop.stages[stage]) {
        spans.push_back({begin, end, indexOf(turn, loop.segments.size()), turn.microbatch});
      }
      lanes.push_back(lane(loop.stages.size() == 1 ? "microbatches" : say("stage {0}", stage),
                           spans, seconds, kStageSpans / shown.size()));
    }
    return lanes;
  }

  json ofSegments(const Timeline::Loop& loop) {
    const std::vector<size_t> shown = sample(loop.segments.size(), kMaxSegments);
    json charts = json::array();
    for (const size_t segment : shown) {
      const auto& intervals = loop.segments.at(static_cast<int32_t>(segment));
      if (intervals.empty()) continue;
      charts.push_back(ofOps(activityOfSegment(segment, loop.segments.size(), trains).label,
                             intervals,
                             std::ranges::max(intervals, {}, &Timeline::Interval::end).end,
                             kSegmentSpans / shown.size()));
    }
    return charts;
  }

  json listOfActivities() const {
    json list = json::array();
    for (const auto& [kind, label] : activities) list.push_back({{"kind", kind}, {"label", label}});
    return list;
  }

 private:
  size_t indexOf(Activity activity) {
    if (activities.size() >= kMaxLabels && !indices.contains(activity)) activity.label.clear();
    const auto [known, isNew] = indices.try_emplace(activity, activities.size());
    if (isNew) activities.push_back(activity);
    return known->second;
  }

  size_t indexOf(Operation* op) {
    const auto [known, isNew] = ofOp.try_emplace(op);
    if (isNew) known->second = indexOf({kindOf(op), shownLabelOf(op)});
    return known->second;
  }

  size_t indexOf(const Turn& turn, size_t segments) {
    const auto [known, isNew] = ofTurn.try_emplace({turn.verb, turn.segment});
    if (!isNew) return known->second;
    Activity activity = activityOfSegment(turn.segment, segments, trains);
    if (turn.verb == Turn::RunInputs) activity.label += ": the inputs' gradients";
    if (turn.verb == Turn::RunWeights) activity.label += ": the weights' gradients";
    if (turn.isTransfer()) {
      activity = {"exchange", say("{0} of the {1} pass",
                                  turn.verb == Turn::Send ? "Send" : "Receive", activity.kind)};
    }
    return known->second = indexOf(activity);
  }

  /// Four numbers for each span: the ticks since the last one, its own, its activity and its
  /// microbatch. Past `allowance` spans, the share of each kind in equal bins of time.
  json lane(const std::string& name, ArrayRef<Span> spans, double seconds, size_t allowance) const {
    if (spans.size() > allowance) {
      return {{"name", name}, {"percents", binned(spans, seconds, std::min(allowance, kMaxBins))}};
    }
    auto tickOf = [&](double time) {
      return seconds > 0 ? std::llround(time / seconds * kTicks) : 0;
    };
    std::vector<int64_t> numbers;
    int64_t clock = 0;
    for (const auto& [begin, end, activity, microbatch] : spans) {
      numbers.insert(numbers.end(), {tickOf(begin) - clock, tickOf(end) - tickOf(begin),
                                     static_cast<int64_t>(activity), microbatch});
      clock = tickOf(end);
    }
    return {{"name", name}, {"spans", numbers}};
  }

  json binned(ArrayRef<Span> spans, double seconds, size_t bins) const {
    const double scale = static_cast<double>(bins) / seconds;
    std::map<std::string, std::vector<double>> shares;
    for (const Span& span : spans) {
      std::vector<double>& own =
          shares.try_emplace(activities[span.activity].kind, bins).first->second;
      const double begin = span.begin * scale, end = span.end * scale;
      for (auto bin = static_cast<size_t>(begin); bin < bins && static_cast<double>(bin) < end;
           ++bin) {
        const auto left = static_cast<double>(bin);
        own[bin] += std::min(end, left + 1) - std::max(begin, left);
      }
    }
    json percents;
    for (const auto& [kind, own] : shares) {
      for (const double share : own) percents[kind].push_back(std::lround(100 * share));
    }
    return percents;
  }

  bool trains;
  std::vector<Activity> activities;
  std::map<Activity, size_t> indices;
  DenseMap<Operation*, size_t> ofOp;
  std::map<std::pair<Turn::Verb, int32_t>, size_t> ofTurn;
};

}  // namespace

json timelineSection(const Timeline& timeline, double stepSeconds, bool trains) {
  Charts charts(trains);
  json section{{"ticks", kTicks}, {"segments", json::array()}};
  if (const Timeline::Interval* interval = mainLoop(timeline)) {
    const Timeline::Loop& loop = timeline.loops.at(interval->op);
    section["loop"] = {{"begin", interval->begin},
                       {"end", interval->end},
                       {"stages", loop.stages.size()},
                       {"lanes", charts.lanesOfStages(loop, stepSeconds)}};
    section["segments"] = charts.ofSegments(loop);
  }
  section["step"] = charts.ofOps("The step", timeline.step, stepSeconds, kStepSpans);
  section["activities"] = charts.listOfActivities();
  return section;
}

}  // namespace meshc
