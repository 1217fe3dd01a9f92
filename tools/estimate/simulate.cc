#include "tools/estimate/simulate.h"

#include "ir/spmd/pipeline.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Turn;

namespace meshc {
namespace {

using Track = Timeline::Interval::Track;

/// One device's way through a block.
struct Progress {
  std::vector<Timeline::Interval>* intervals;
  /// `times.step` is the device's clock. Its links are free from `linksFree` on.
  StepTimes times;
  double linksFree = 0;

  void note(Track track, Operation* op, double begin, double end) const {
    if (intervals != nullptr) intervals->push_back({track, op, begin, end});
  }

  void compute(Operation* op, double seconds) {
    note(Track::Compute, op, times.step, times.step + seconds);
    add({seconds, seconds});
  }

  void start(Operation* op, double seconds) {
    const double begin = std::max(times.step, linksFree);
    note(Track::Exchange, op, begin, linksFree = begin + seconds);
  }

  void wait() {
    const double seconds = std::max(linksFree - times.step, 0.0);
    add({.step = seconds, .communication = seconds});
  }

  void add(const StepTimes& more, double count = 1) {
    times.step += count * more.step;
    times.compute += count * more.compute;
    times.communication += count * more.communication;
    times.bubble += count * more.bubble;
  }
};

class Simulator {
 public:
  Simulator(FunctionOp function, const Hardware& hardware, Timeline* timeline)
      : layout(layoutOf(function)),
        device(hardware.perDevice(layout.deviceCount())),
        timeline(timeline) {}

  StepTimes run(Block& block, std::vector<Timeline::Interval>* intervals) {
    Progress progress{intervals};
    for (Operation& op : block) take(&op, progress);
    progress.wait();
    return progress.times;
  }

 private:
  struct Stage {
    std::vector<Turn> turns;
    size_t next = 0;
    Progress progress{};
  };

  struct Segment {
    spmd::TaskOp task;
    StepTimes times;
    double bufferBytes = 0;
  };

  /// Negative for an op that does nothing.
  double secondsOf(Operation* op) {
    const auto [known, isNew] = seconds.try_emplace(op, -1);
    if (!isNew) return known->second;
    if (auto collective = dyn_cast<spmd::StartOp>(op)) {
      known->second = secondsFor(trafficOf(collective, layout.mesh, device), device);
    } else if (const std::optional<Work> work = workOf(op, static_cast<int64_t>(device.tile))) {
      known->second = secondsFor(*work, device);
    }
    return known->second;
  }

  void start(Operation* op, Progress& progress) {
    progress.start(op, secondsOf(op));
    const bool isByThreads =
        device.isShared() && static_cast<double>(layout.deviceCount()) <= device.nodeDevices;
    if (isByThreads) progress.wait();
  }

  void take(Operation* op, Progress& progress) {
    if (auto scan = dyn_cast<ScanOp>(op)) {
      takeLayers(scan, progress);
    } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
      takeMicrobatches(pipeline, progress);
    } else if (isa<spmd::WaitOp>(op)) {
      progress.wait();
    } else if (isa<spmd::StartOp>(op)) {
      start(op, progress);
    } else if (secondsOf(op) >= 0) {
      progress.compute(op, secondsOf(op));
    }
  }

  void takeLayers(ScanOp scan, Progress& progress) {
    const int64_t layers = scan.getDimension().size;
    for (int64_t layer = 0; layer < layers; ++layer) {
      for (Operation& op : *scan.getBody()) {
        auto start = dyn_cast<spmd::StartOp>(op);
        if (!start || !start.getAhead() || layer == 0) take(&op, progress);
        auto wait = dyn_cast<spmd::WaitOp>(op);
        if (wait && wait.getStartAhead() && layer + 1 < layers)
          take(wait.getStartAhead(), progress);
      }
    }
  }

  void takeMicrobatches(spmd::PipelineOp pipeline, Progress& progress) {
    progress.wait();
    Timeline::Loop* loop = timeline != nullptr ? &timeline->loops[pipeline] : nullptr;
    std::vector<Segment> segments;
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      auto* intervals = loop != nullptr ? &loop->segments[task.getSegment()] : nullptr;
      Segment& segment = segments.emplace_back(Segment{task, run(*task.getBody(), intervals)});
      for (const Value part : task.getParts(spmd::Index::buffer)) {
        segment.bufferBytes += static_cast<double>(typeOf(part).getBytes());
      }
    }
    const double begin = progress.times.step;
    if (loop != nullptr) loop->stages.resize(pipeline.getNumStages());
    if (pipeline.getAxes().empty()) {
      const auto count = static_cast<int32_t>(pipeline.getMicrobatches());
      const double each = segments[0].times.step;
      progress.add(segments[0].times, count);
      for (int32_t i = 0; loop != nullptr && i < count; ++i) {
        loop->stages[0].push_back({{Turn::Run, 0, i}, begin + i * each, begin + (i + 1) * each});
      }
    } else {
      progress.add(followTimetable(pipeline, segments, loop, begin));
    }
    progress.note(Track::Compute, pipeline, begin, progress.times.step);
  }

  /// Each stage goes on until it reaches a transfer whose other end has not.
  StepTimes followTimetable(spmd::PipelineOp pipeline, ArrayRef<Segment> segments,
                            Timeline::Loop* loop, double origin) {
    std::vector<Stage> stages;
    for (const size_t i : llvm::seq(pipeline.getNumStages()))
      stages.push_back({pipeline.getTurns(i)});
    const std::vector<int64_t> nodes = nodesOfStages(pipeline);
    auto finish = [&](size_t i, double begin, const StepTimes& times) {
      Stage& stage = stages[i];
      const double idle = begin - stage.progress.times.step;
      stage.progress.add({.step = idle, .bubble = idle});
      stage.progress.add(times);
      const Turn& turn = stage.turns[stage.next++];
      if (loop != nullptr)
        loop->stages[i].push_back({turn, origin + begin, origin + begin + times.step});
    };
    for (auto pending = llvm::to_vector(llvm::seq(stages.size())); !pending.empty();) {
      const size_t own = pending.pop_back_val();
      for (const Stage& stage = stages[own]; stage.next < stage.turns.size();) {
        const Turn& turn = stage.turns[stage.next];
        const Segment& segment = segments[turn.segment];
        if (turn.verb == Turn::Run) {
          finish(own, stage.progress.times.step, segment.times);
          continue;
        }
        const size_t peer = spmd::peerOf(segment.task, turn.verb, own);
        const Turn& other = stages[peer].turns[stages[peer].next];
        if (other.verb == Turn::Run || other.verb == turn.verb || other.segment != turn.segment)
          break;
        const Traffic::Link link{segment.bufferBytes, 1};
        const double transfer = secondsFor(
            nodes[own] == nodes[peer] ? Traffic{.node = link} : Traffic{.network = link}, device);
        const double begin = std::max(stage.progress.times.step, stages[peer].progress.times.step);
        for (const size_t end : {own, peer}) {
          finish(end, begin, {.step = transfer, .communication = transfer});
        }
        pending.push_back(peer);
      }
    }
    StepTimes busiest;
    double end = 0;
    for (const Stage& stage : stages) {
      end = std::max(end, stage.progress.times.step);
      if (stage.progress.times.compute >= busiest.compute) busiest = stage.progress.times;
    }
    return {end, busiest.compute, busiest.communication, busiest.bubble + end - busiest.step};
  }

  /// Along the line of devices that starts at rank 0.
  std::vector<int64_t> nodesOfStages(spmd::PipelineOp pipeline) const {
    std::vector<int64_t> ranks{0};
    for (const int64_t axis : pipeline.getAxes()) {
      const int64_t stride =
          Layout{{layout.mesh.begin() + axis + 1, layout.mesh.end()}}.deviceCount();
      for (const int64_t outer : std::exchange(ranks, {})) {
        for (const int64_t i : llvm::seq(layout.mesh[axis].size))
          ranks.push_back(outer + i * stride);
      }
    }
    for (int64_t& rank : ranks) rank /= static_cast<int64_t>(device.nodeDevices);
    return ranks;
  }

  Layout layout;
  Hardware device;
  Timeline* timeline;
  DenseMap<Operation*, double> seconds;
};

}  // namespace

StepTimes simulate(FunctionOp scheduled, const Hardware& hardware, Timeline* timeline) {
  return Simulator(scheduled, hardware, timeline)
      .run(*scheduled.getBody(), timeline != nullptr ? &timeline->step : nullptr);
}

}  // namespace meshc
