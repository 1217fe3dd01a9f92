#include "runtime/launch/verdict.h"

#include <gmock/gmock.h>

namespace meshc::runtime {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;
using enum Standing::State;

constexpr Milliseconds kNow = 1000s;

/// Four ranks that have been waiting for longer than the timeout.
class Judge : public testing::Test {
 protected:
  std::string verdict(Milliseconds now = kNow) const {
    return judge(ranks, now, {100s}).value_or(Verdict{0, "none"}).message;
  }
  void end(int rank, Standing::State state, Milliseconds ago, const char* message = "") {
    ranks[rank].state = state;
    ranks[rank].ended = kNow - ago;
    ranks[rank].message = message;
  }

  std::vector<Standing> ranks{4,
                              {.state = running,
                               .host = "node",
                               .heard = kNow,
                               .activity = "permute over x",
                               .waiting = true}};
};

TEST_F(Judge, OneRanksProgressKeepsAllWaiting) {
  ranks[2].advanced = kNow - 70s;
  EXPECT_EQ(verdict(), "none");
  EXPECT_THAT(verdict(kNow + 10s), StartsWith("all ranks are waiting"));
}

TEST_F(Judge, BlamesTheRankThatIsNotWaiting) {
  ranks[2].waiting = false;
  EXPECT_EQ(verdict(),
            "rank 2 on node stalled, alive but making no progress (--timeout is 100 s); "
            "ranks 0-1, 3 were waiting in permute over x");
}

TEST_F(Judge, BlamesASilentRankFirst) {
  ranks[2].waiting = false;
  ranks[3].heard = kNow - 70s;
  EXPECT_THAT(verdict(), StartsWith("rank 3 on node stopped responding"));
}

TEST_F(Judge, BlamesASilentRankWhileOthersWork) {
  ranks[0].advanced = kNow;
  ranks[3].heard = kNow - 80s;
  EXPECT_THAT(verdict(), StartsWith("rank 3 on node stopped responding"));
}

TEST_F(Judge, PrefersACauseToItsEchoes) {
  end(0, lost_peer, 600ms, "reset");
  EXPECT_EQ(verdict(), "none");
  EXPECT_THAT(verdict(kNow + 1s), StartsWith("rank 0 on node: reset"));
  end(1, failed, 100ms, "bad id");
  EXPECT_THAT(verdict(kNow + 1s), StartsWith("rank 1 on node: bad id"));
  end(2, died, 0ms);
  EXPECT_THAT(verdict(kNow + 1s), StartsWith("rank 2 on node died"));
}

TEST_F(Judge, NamesADeathOnceTheOthersAreHeardOrAMomentLater) {
  end(2, died, 0ms);
  EXPECT_THAT(verdict(), StartsWith("rank 2 on node died"));
  ranks[3].heard = kNow - 1s;
  EXPECT_EQ(verdict(), "none");
  EXPECT_THAT(verdict(kNow + 50ms), StartsWith("rank 2 on node died"));
}

TEST_F(Judge, AFaultOfAllNamesNoRank) {
  for (int rank = 0; rank < 4; ++rank) end(rank, failed, 0ms, "no such file");
  EXPECT_EQ(verdict(), "no such file");
}

TEST_F(Judge, ListsThoseThatNeverCame) {
  ranks[1].state = ranks[2].state = missing;
  EXPECT_EQ(verdict(70s), "none");
  EXPECT_THAT(verdict(80s), HasSubstr("ranks 1-2 never arrived"));
}

}  // namespace
}  // namespace meshc::runtime
