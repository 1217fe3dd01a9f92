#include "ir/spmd/timetable.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace meshc::spmd {
namespace {

/// Plays the turns with blocking transfers that take no time, a forward chunk taking one unit and a
/// backward chunk two. Gives the time at which the last stage ends, or -1 after a deadlock.
int64_t duration(const PipelineShape& shape, const Timetable& timetable) {
  std::vector<size_t> next(shape.stages);
  std::vector<int64_t> clock(shape.stages);
  auto turnOf = [&](int stage) {
    return next[stage] < timetable.stages[stage].size() ? &timetable.stages[stage][next[stage]]
                                                        : nullptr;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int stage = 0; stage < shape.stages; ++stage) {
      const Turn* turn = turnOf(stage);
      if (turn == nullptr || turn->verb == Turn::Receive) continue;
      const bool reverse = turn->segment > shape.turningSegment();
      if (turn->verb == Turn::Send) {
        const int peer = (stage + (reverse ? shape.stages - 1 : 1)) % shape.stages;
        const Turn* other = turnOf(peer);
        if (other == nullptr || other->verb != Turn::Receive || other->segment != turn->segment ||
            other->microbatch != turn->microbatch) {
          continue;
        }
        clock[stage] = clock[peer] = std::max(clock[stage], clock[peer]);
        ++next[peer];
      } else if (turn->segment % 2 == 1) {
        clock[stage] += reverse ? 2 : 1;
      }
      ++next[stage];
      moved = true;
    }
  }
  for (int stage = 0; stage < shape.stages; ++stage) {
    if (turnOf(stage) != nullptr) return -1;
  }
  return std::ranges::max(clock);
}

void expectEachChunkOnce(const PipelineShape& shape, const std::vector<Turn>& turns) {
  std::set<std::tuple<int, int, int>> done;
  for (const Turn& turn : turns) {
    if (turn.verb != Turn::Run || turn.segment % 2 == 0) continue;
    EXPECT_TRUE(done.emplace(turn.segment, turn.microbatch, turn.chunk).second);
  }
  EXPECT_EQ(done.size(), shape.segments() / 2 * shape.microbatches * shape.chunks);
}

TEST(Timetable, EveryShapeRunsToItsEndWithoutBuffers) {
  for (int stages = 2; stages <= 7; ++stages) {
    for (int microbatches = 1; microbatches <= 23; ++microbatches) {
      for (int i = 0; i < 12; ++i) {
        const PipelineShape shape{stages, microbatches, 1 + i % 2, 1 + i / 2 % 3, i < 6};
        const Timetable timetable = planTimetable(shape);
        ASSERT_GT(duration(shape, timetable), 0) << stages << " " << microbatches << " " << i;
        for (const std::vector<Turn>& turns : timetable.stages) expectEachChunkOnce(shape, turns);
      }
    }
  }
}

TEST(Timetable, TheBubbleIsThatOfOneChunkAndTheStagesHoldOneRoundOfEach) {
  for (const int stages : {2, 3, 4, 5, 8, 35}) {
    for (const int chunks : {1, 2, 3}) {
      const PipelineShape shape{stages, 8 * stages, 1, chunks, true};
      const Timetable timetable = planTimetable(shape);
      EXPECT_EQ(duration(shape, timetable), 3 * (shape.microbatches * chunks + stages - 1))
          << stages << " " << chunks;
      EXPECT_EQ(timetable.keptSlots[1], stages * chunks);
    }
  }
}

}  // namespace
}  // namespace meshc::spmd
