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
  /// `times.step` is the device's clock.
  StepTimes times;
  /// Each kind of link carries one exchange after another, and is free from then on.
  double nodeFree = 0, networkFree = 0;
  /// NCCL starts its kernels in order, whatever their link.
  double lastBegin = 0;
  /// When each start's latest exchange is complete.
  DenseMap<Operation*, double> ends = decltype(ends)();

  void note(Track track, Operation* op, double begin, double end) const {
    if (intervals != nullptr) intervals->push_back({track, op, begin, end});
  }

  void compute(Operation* op, double seconds) {
    note(Track::Compute, op, times.step, times.step + seconds);
    add({seconds, seconds});
  }

  void waitUntil(double time) {
    const double seconds = std::max(time - times.step, 0.0);
    add({.step = seconds, .communication = seconds});
  }

  void waitForAll() { waitUntil(std::max(nodeFree, networkFree)); }

  void add(const StepTimes& more) {
    times.step += more.step;
    times.compute += more.compute;
    times.communication += more.communication;
    times.bubble += more.bubble;
  }
};

class Simulator {
 public:
  Simulator(FunctionOp function, const Hardware& hardware, Timeline* timeline)
      : layout(layoutOf(function)),
        device(hardware.perDevice(layout.deviceCount())),
        timeline(timeline) {}

  StepTimes run(Block& block, std::vector<Timeline::Interval>* intervals, int64_t place = 0) {
    Progress progress{intervals};
    take(block, progress,
         {.isFirstMicrobatch = isa<FunctionOp>(block.getParentOp()), .place = place});
    progress.waitForAll();
    return progress.times;
  }

 private:
  struct Stage {
    std::vector<Turn> turns;
    Progress progress;
    size_t next = 0;
    /// When its transfers so far are over.
    double transfersEnd = 0;
    /// The last transfer of each slot, by segment and slot.
    DenseMap<std::pair<int32_t, int32_t>, Timeline::TimedTurn> transfers = decltype(transfers)();
  };

  struct Segment {
    spmd::TaskOp task;
    double bufferBytes = 0;
    /// Its stack, if the stages skip some of the layers.
    ScanOp padded = nullptr;
    /// Of a microbatch that meets no exchange but its own, by the layers that `padded` runs.
    std::map<int64_t, StepTimes> times = decltype(times)();
  };
  using Segments = DenseMap<Turn::Task, Segment>;

  /// Where in its loops an op runs.
  struct Position {
    bool isFirstMicrobatch = false, isLastMicrobatch = false;
    int64_t chunk = 0;
    /// Of the chunk, along the whole pipeline.
    int64_t place = 0;
    int64_t layer = 0;
  };

  const std::optional<Work>& workFor(Operation* op) {
    const auto [known, isNew] = works.try_emplace(op);
    if (isNew) known->second = workOf(op, static_cast<int64_t>(device.tile));
    return known->second;
  }

  void compute(Operation* op, const Work& work, Progress& progress) const {
    const double seconds = secondsFor(work, device);
    auto lost = [&](double free, double linkBandwidth) {
      return std::clamp(free - progress.times.step, 0.0, seconds) *
             shareLostToExchange(work, linkBandwidth, device);
    };
    progress.compute(op, seconds + std::max(lost(progress.nodeFree, device.nodeBandwidth),
                                            lost(progress.networkFree, device.networkBandwidth)));
  }

  void start(spmd::StartOp op, Progress& progress) {
    const auto [known, isNew] = traffics.try_emplace(op);
    if (isNew) known->second = trafficOf(op, layout.mesh, device);
    const Traffic traffic = known->second;
    const double seconds = secondsFor(traffic, device);
    double& free = traffic.network.bytes > 0 ? progress.networkFree : progress.nodeFree;
    const double begin = progress.lastBegin =
        std::max({progress.times.step, free, progress.lastBegin});
    progress.ends[op] = free = begin + seconds;
    progress.note(Track::Exchange, op, begin, free);
    const bool isByThreads =
        device.isShared() && static_cast<double>(layout.deviceCount()) <= device.nodeDevices;
    if (isByThreads) progress.waitForAll();
  }

  void wait(spmd::WaitOp op, Progress& progress, Position position) {
    spmd::StartOp byLayer = op.getStartByLayer(), ahead = op.getStartAhead();
    auto scan = dyn_cast<ScanOp>(op->getParentOp());
    if (byLayer && (scan.getAdjoint() || !position.isFirstMicrobatch)) return;
    for (const spmd::StartOp awaited : op.getStarts())
      progress.waitUntil(progress.ends.lookup(awaited));
    if (!byLayer && !ahead) return;
    const int64_t layers = scan.getDimension().size, next = position.layer + 1;
    if (ahead ? next < scan.getTurnsAt(position.place)
              : position.chunk * layers + next < byLayer.getLayers())
      start(ahead ? ahead : byLayer, progress);
  }

  void take(Block& block, Progress& progress, Position position) {
    for (Operation& op : block) {
      if (auto scan = dyn_cast<ScanOp>(op)) {
        for (Position inner = position;
             const int64_t layer : llvm::seq(scan.getTurnsAt(position.place))) {
          inner.layer = layer;
          take(*scan.getBody(), progress, inner);
        }
      } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
        takeMicrobatches(pipeline, progress);
      } else if (auto awaited = dyn_cast<spmd::WaitOp>(op)) {
        wait(awaited, progress, position);
      } else if (auto started = dyn_cast<spmd::StartOp>(op)) {
        if (started.getLast() ? position.isLastMicrobatch
                              : !started.getAhead() || position.layer == 0)
          start(started, progress);
      } else if (const std::optional<Work>& work = workFor(&op)) {
        compute(&op, *work, progress);
      }
    }
  }

  /// The first microbatch meets the parameters' gathers, and the last the gradients' sums.
  void takeTurn(Segment& segment, const Turn& turn, size_t stage, Progress& progress) {
    spmd::PipelineOp pipeline = segment.task.getParentOp();
    const int64_t place = pipeline.getPlaceOf(turn.chunk, stage);
    const bool isFirst = turn.microbatch == 0,
               isLast = turn.microbatch + 1 == pipeline.getMicrobatchesAttr().getInt();
    Block& body = *segment.task.getBody();
    if (isFirst || isLast) return take(body, progress, {isFirst, isLast, turn.chunk, place});
    const auto [known, isNew] =
        segment.times.try_emplace(segment.padded ? segment.padded.getTurnsAt(place) : 0);
    if (isNew) known->second = run(body, nullptr, place);
    progress.add(known->second);
  }

  void takeMicrobatches(spmd::PipelineOp pipeline, Progress& progress) {
    Timeline::Loop* loop = timeline != nullptr ? &timeline->loops[pipeline] : nullptr;
    Segments segments;
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      if (loop != nullptr && !task.getPortion())
        run(*task.getBody(), &loop->segments[task.getKey().first]);
      Segment& segment = segments[task.getKey()] = {task};
      for (ScanOp scan : task.getOps<ScanOp>()) {
        if (scan.getUnpadded()) segment.padded = scan;
      }
      for (const Value part : task.getParts(spmd::Index::buffer)) {
        segment.bufferBytes += static_cast<double>(typeOf(part).getBytes());
      }
    }
    const double begin = progress.times.step;
    auto* intervals = std::exchange(progress.intervals, nullptr);
    if (loop != nullptr) loop->stages.resize(pipeline.getNumStages());
    if (pipeline.getAxes().empty()) {
      for (const int32_t i : llvm::seq(static_cast<int32_t>(pipeline.getMicrobatches()))) {
        const Turn turn{Turn::Run, 0, i};
        const double before = progress.times.step;
        takeTurn(segments[turn.task()], turn, 0, progress);
        if (loop != nullptr) loop->stages[0].push_back({turn, before, progress.times.step});
      }
      progress.waitForAll();
    } else {
      progress.times = followTimetable(pipeline, segments, loop, progress);
    }
    progress.intervals = intervals;
    progress.note(Track::Compute, pipeline, begin, progress.times.step);
  }

  /// The time until a slot's transfer begins is the bubble's.
  static void waitForSlot(Stage& stage, int32_t segment, int32_t slot,
                          std::vector<Timeline::TimedTurn>* lane) {
    const auto found = stage.transfers.find({segment, slot});
    if (found == stage.transfers.end()) return;
    const double idle = std::max(found->second.begin - stage.progress.times.step, 0.0);
    stage.progress.add({.step = idle, .bubble = idle});
    if (lane != nullptr && stage.progress.times.step < found->second.end)
      lane->push_back({found->second.turn, stage.progress.times.step, found->second.end});
    stage.progress.waitUntil(found->second.end);
  }

  /// Each stage is followed until it reaches a transfer whose other end has not.
  StepTimes followTimetable(spmd::PipelineOp pipeline, Segments& segments, Timeline::Loop* loop,
                            const Progress& before) {
    std::vector<Stage> stages;
    for (const size_t i : llvm::seq(pipeline.getNumStages()))
      stages.push_back({pipeline.getTurns(i), before});
    const std::vector<int64_t> nodes = nodesOfStages(pipeline);
    auto finish = [&](size_t i, double begin, double end) {
      Stage& stage = stages[i];
      const Timeline::TimedTurn timed{stage.turns[stage.next++], begin, end};
      if (timed.turn.isTransfer()) {
        stage.transfers[{timed.turn.segment, timed.turn.buffer}] = timed;
        stage.transfersEnd = end;
      } else if (loop != nullptr) {
        loop->stages[i].push_back(timed);
      }
    };
    for (auto pending = llvm::to_vector(llvm::seq(stages.size())); !pending.empty();) {
      const size_t own = pending.pop_back_val();
      for (Stage& stage = stages[own]; stage.next < stage.turns.size();) {
        const Turn& turn = stage.turns[stage.next];
        Segment& segment = segments[turn.task()];
        if (!turn.isTransfer()) {
          auto* lane = loop != nullptr ? &loop->stages[own] : nullptr;
          if (turn.verb != Turn::RunWeights)
            waitForSlot(stage, spmd::carrierOf(turn.segment), turn.buffer, lane);
          if (turn.segment % 2 == 0) waitForSlot(stage, turn.segment + 1, turn.nextBuffer, lane);
          const double begin = stage.progress.times.step;
          takeTurn(segment, turn, own, stage.progress);
          finish(own, begin, stage.progress.times.step);
          continue;
        }
        const size_t peer = spmd::peerOf(segment.task, turn.verb, own);
        const Turn& other = stages[peer].turns[stages[peer].next];
        if (!other.isTransfer() || other.verb == turn.verb || other.segment != turn.segment) break;
        const Traffic::Link link{segment.bufferBytes, 1};
        const double transfer = secondsFor(
            nodes[own] == nodes[peer] ? Traffic{.node = link} : Traffic{.network = link}, device);
        const double begin =
            std::max({stage.progress.times.step, stage.transfersEnd,
                      stages[peer].progress.times.step, stages[peer].transfersEnd});
        for (const size_t end : {own, peer}) finish(end, begin, begin + transfer);
        pending.push_back(peer);
      }
    }
    StepTimes busiest;
    double end = 0;
    for (const auto [i, stage] : llvm::enumerate(stages)) {
      // A stage's last turn lasts until the sums that it has started are complete.
      stage.progress.waitForAll();
      if (loop != nullptr) loop->stages[i].back().end = stage.progress.times.step;
      end = std::max({end, stage.progress.times.step, stage.transfersEnd});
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
  DenseMap<Operation*, std::optional<Work>> works;
  DenseMap<Operation*, Traffic> traffics;
};

}  // namespace

StepTimes simulate(FunctionOp scheduled, const Hardware& hardware, Timeline* timeline) {
  return Simulator(scheduled, hardware, timeline)
      .run(*scheduled.getBody(), timeline != nullptr ? &timeline->step : nullptr);
}

}  // namespace meshc
