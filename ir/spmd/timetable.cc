// Each stage's order of work is fixed first, and timed as if transfers never waited. Each transfer
// then gets the first moment at which neither end is in the middle of work. As all stages follow
// this one clock, the earliest turn that has not been taken can always be, and no send needs a
// buffer.

#include "ir/spmd/timetable.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace meshc::spmd {
namespace {

/// One chunk of layers for one microbatch. Chunks count through all stacks.
struct Work {
  int32_t microbatch, chunk, stage;
  bool reverse;
};

/// A backward pass has twice the products of a forward pass.
int64_t durationOf(const Work& work) { return work.reverse ? 2 : 1; }

class Slots {
 public:
  int32_t take() {
    if (free.empty()) return count++;
    const int32_t slot = free.back();
    free.pop_back();
    return slot;
  }
  void release(int32_t slot) { free.push_back(slot); }

  int32_t count = 0;

 private:
  std::vector<int32_t> free;
};

class Planner {
 public:
  explicit Planner(const PipelineShape& shape)
      : shape(shape),
        chunks(shape.stacks * shape.chunks),
        starts(size_t{2} * shape.microbatches * chunks * shape.stages, -1),
        busy(shape.stages),
        events(shape.stages) {}

  Timetable run() {
    std::vector<std::vector<Work>> orders(shape.stages);
    for (int32_t stage = 0; stage < shape.stages; ++stage) orders[stage] = orderOf(stage);
    time(orders);
    for (const std::vector<Work>& order : orders) {
      for (const Work& work : order) addTurns(work);
    }
    Timetable timetable{.keptSlots = std::vector<int32_t>(shape.segments()),
                        .bufferSlots = std::vector<int32_t>(shape.segments())};
    for (std::vector<Event>& own : events) {
      std::ranges::stable_sort(own, {}, &Event::when);
      std::vector<Turn>& turns = timetable.stages.emplace_back();
      for (const Event& event : own) turns.push_back(event.turn);
      assignSlots(turns, timetable);
    }
    return timetable;
  }

 private:
  struct Event {
    /// A time, and among the events at that time a number. Transfers come before work.
    std::pair<int64_t, int64_t> when;
    Turn turn;
  };

  /// Microbatches go round the stages in groups, each large enough to keep all stages busy.
  std::vector<Work> orderOf(int32_t stage) const {
    const int64_t groups = std::max(shape.microbatches / shape.stages, 1);
    std::vector<Work> forward, backward, order;
    for (int64_t group = 0; group < groups; ++group) {
      const auto begin = static_cast<int32_t>(group * shape.microbatches / groups),
                 end = static_cast<int32_t>((group + 1) * shape.microbatches / groups);
      for (int32_t chunk = 0; chunk < chunks; ++chunk) {
        for (int32_t microbatch = begin; microbatch < end; ++microbatch) {
          forward.push_back({microbatch, chunk, stage, false});
          backward.push_back({microbatch, chunks - 1 - chunk, stage, true});
        }
      }
    }
    if (!shape.hasBackward) return forward;
    const int64_t largestGroup = (shape.microbatches + groups - 1) / groups;
    const size_t lead = (chunks - 1) * largestGroup + shape.stages - stage;
    for (size_t f = 0, b = 0; b < backward.size();) {
      order.push_back(f < forward.size() && f < b + lead ? forward[f++] : backward[b++]);
    }
    return order;
  }

  /// Where `work` lies on its microbatch's way through all stages and back.
  int64_t positionOf(const Work& work) const {
    const int64_t position = int64_t{work.chunk} * shape.stages + work.stage;
    return work.reverse ? 2 * wayLength() - 1 - position : position;
  }
  int64_t wayLength() const { return int64_t{chunks} * shape.stages; }
  Work workAt(int32_t microbatch, int64_t position) const {
    const bool reverse = position >= wayLength();
    if (reverse) position = 2 * wayLength() - 1 - position;
    return {microbatch, static_cast<int32_t>(position / shape.stages),
            static_cast<int32_t>(position % shape.stages), reverse};
  }
  int64_t& startOf(const Work& work) {
    return starts[2 * wayLength() * work.microbatch + positionOf(work)];
  }

  void time(const std::vector<std::vector<Work>>& orders) {
    std::vector<size_t> done(shape.stages);
    // A stage is looked at again whenever a neighbour has finished something for it.
    for (std::vector<int32_t> pending{0}; !pending.empty();) {
      const int32_t stage = pending.back();
      pending.pop_back();
      for (size_t& next = done[stage]; next < orders[stage].size(); ++next) {
        const Work& work = orders[stage][next];
        int64_t start = std::ssize(busy[stage]);
        if (const int64_t position = positionOf(work); position > 0) {
          const Work before = workAt(work.microbatch, position - 1);
          if (startOf(before) < 0) break;
          start = std::max(start, startOf(before) + durationOf(before));
        }
        startOf(work) = start;
        busy[stage].resize(start + 1, false);
        busy[stage].resize(start + durationOf(work), true);
        pending.push_back((stage + (work.reverse ? shape.stages - 1 : 1)) % shape.stages);
      }
    }
  }

  bool isBusy(int32_t stage, int64_t time) const {
    return time < std::ssize(busy[stage]) && busy[stage][time];
  }

  void addTurns(const Work& work) {
    const int32_t forward = 2 * (work.chunk / shape.chunks) + 1;
    int32_t segment = work.reverse ? shape.mirrorOf(forward) : forward;
    const int64_t position = positionOf(work);
    const bool isFirst = work.stage == 0 && work.chunk % shape.chunks == 0;
    auto run = [&](int32_t which, int32_t chunk) {
      events[work.stage].push_back(
          {{startOf(work), INT64_MAX}, {Turn::Run, which, work.microbatch, chunk}});
    };
    if (isFirst && !work.reverse) run(segment - 1, 0);
    run(segment, work.chunk % shape.chunks);
    if (position == wayLength() - 1) return run(segment + 1, 0);
    if (isFirst && work.reverse) {
      run(segment + 1, 0);
      segment += 2;
    }
    if (position < 2 * wayLength() - 1) {
      addTransfer(work, workAt(work.microbatch, position + 1), segment);
    }
  }

  void addTransfer(const Work& from, const Work& to, int32_t segment) {
    int64_t time = startOf(from) + durationOf(from);
    for (int64_t later = time; later <= startOf(to); ++later) {
      if (isBusy(from.stage, later) || isBusy(to.stage, later)) continue;
      time = later;
      break;
    }
    // Transfers from even stages go first, so that those of one moment do not wait in a chain.
    const std::pair when(time, (int64_t{from.stage % 2} << 32) + transfers++);
    events[from.stage].push_back({when, {Turn::Send, segment, from.microbatch}});
    events[to.stage].push_back({when, {Turn::Receive, segment, from.microbatch}});
  }

  void assignSlots(std::vector<Turn>& turns, Timetable& timetable) const {
    std::vector<Slots> kept(shape.segments()), buffers(shape.segments());
    std::vector<int32_t> bufferOf(shape.microbatches);
    std::map<std::tuple<int32_t, int32_t, int32_t>, int32_t> keptOf;
    for (Turn& turn : turns) {
      const int32_t segment = turn.segment;
      int32_t& own = bufferOf[turn.microbatch];
      if (turn.verb == Turn::Receive) own = buffers[segment].take();
      turn.buffer = own;
      if (turn.verb == Turn::Send) buffers[segment].release(own);
      if (turn.verb != Turn::Run) continue;
      if (segment % 2 == 0) {
        if (segment > 0) buffers[segment - 1].release(own);
        if (segment + 1 < shape.segments()) turn.nextBuffer = own = buffers[segment + 1].take();
      }
      if (segment < shape.turningSegment() && shape.hasBackward) {
        turn.kept = keptOf[{segment, turn.microbatch, turn.chunk}] = kept[segment].take();
      } else if (segment > shape.turningSegment()) {
        const int32_t mirror = shape.mirrorOf(segment);
        turn.kept = keptOf.extract({mirror, turn.microbatch, turn.chunk}).mapped();
        kept[mirror].release(turn.kept);
      }
    }
    for (int32_t segment = 0; segment < shape.segments(); ++segment) {
      timetable.keptSlots[segment] = std::max(timetable.keptSlots[segment], kept[segment].count);
      timetable.bufferSlots[segment] =
          std::max(timetable.bufferSlots[segment], buffers[segment].count);
    }
  }

  const PipelineShape& shape;
  int32_t chunks;
  std::vector<int64_t> starts;
  /// For each stage and time, whether it is strictly inside some work. It ends when the stage is
  /// free.
  std::vector<std::vector<bool>> busy;
  std::vector<std::vector<Event>> events;
  int64_t transfers = 0;
};

}  // namespace

Timetable planTimetable(const PipelineShape& shape) { return Planner(shape).run(); }

std::vector<Turn> deferringWeights(const std::vector<Turn>& turns, int32_t segment) {
  auto runs = [](const Turn& turn) { return !turn.isTransfer(); };
  auto runsForward = [&](const Turn& turn) {
    return runs(turn) && 2 * turn.segment <= segment + 1;
  };
  auto turn = std::find_if(turns.rbegin(), turns.rend(), runsForward).base();
  std::vector<Turn> result(turns.begin(), turn);
  while (turn != turns.end()) {
    Turn own = *turn++;
    const auto nextRun = std::find_if(turn, turns.end(), runs);
    const auto send = std::find_if(turn, nextRun, [&](const Turn& other) {
      return other.verb == Turn::Send && other.microbatch == own.microbatch;
    });
    result.push_back(own);
    if (!runs(own) || own.segment != segment || own.chunk != 0 || send == nextRun) continue;
    result.back().verb = Turn::RunInputs;
    result.insert(result.end(), turn, send + 1);
    turn = send + 1;
    own.verb = Turn::RunWeights;
    result.push_back(own);
  }
  return result;
}

}  // namespace meshc::spmd
