#include "runtime/launch/failure_detection.h"

#include <gmock/gmock.h>

namespace meshc::runtime {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;
using enum RankStatus::State;

constexpr Milliseconds kNow = 1000s;

/// Four ranks that have been waiting for longer than the timeout.
class FailureDetection : public testing::Test {
 protected:
  std::string message(Milliseconds now = kNow) const {
    return detect_failure(ranks, now, {100s}).value_or(JobFailure{0, "none"}).message;
  }
  void end(int rank, RankStatus::State state, Milliseconds ago, const char* text = "") {
    ranks[rank].state = state;
    ranks[rank].failed_at = kNow - ago;
    ranks[rank].message = text;
  }

  std::vector<RankStatus> ranks{4,
                                {.state = running,
                                 .host = "node",
                                 .last_heard = kNow,
                                 .activity = "permute over x",
                                 .waiting = true}};
};

TEST_F(FailureDetection, OneRanksProgressKeepsAllWaiting) {
  ranks[2].last_progress = kNow - 70s;
  EXPECT_EQ(message(), "none");
  EXPECT_THAT(message(kNow + 10s), StartsWith("all ranks are waiting"));
}

TEST_F(FailureDetection, BlamesTheRankThatIsNotWaiting) {
  ranks[2].waiting = false;
  EXPECT_EQ(message(),
            "rank 2 on node stalled, alive but making no progress (--timeout is 100 s); "
            "ranks 0-1, 3 were waiting in permute over x");
}

TEST_F(FailureDetection, BlamesASilentRankFirst) {
  ranks[2].waiting = false;
  ranks[3].last_heard = kNow - 70s;
  EXPECT_THAT(message(), StartsWith("rank 3 on node stopped responding"));
}

TEST_F(FailureDetection, BlamesASilentRankWhileOthersWork) {
  ranks[0].last_progress = kNow;
  ranks[3].last_heard = kNow - 80s;
  EXPECT_THAT(message(), StartsWith("rank 3 on node stopped responding"));
}

TEST_F(FailureDetection, PrefersTheRootCause) {
  end(0, lost_peer, 600ms, "reset");
  EXPECT_EQ(message(), "none");
  EXPECT_THAT(message(kNow + 1s), StartsWith("rank 0 on node: reset"));
  end(1, failed, 100ms, "bad id");
  EXPECT_THAT(message(kNow + 1s), StartsWith("rank 1 on node: bad id"));
  end(2, died, 0ms);
  EXPECT_THAT(message(kNow + 1s), StartsWith("rank 2 on node died"));
}

TEST_F(FailureDetection, NamesADeathOnceTheOthersAreHeardOrSoonAfter) {
  end(2, died, 0ms);
  EXPECT_THAT(message(), StartsWith("rank 2 on node died"));
  ranks[3].last_heard = kNow - 1s;
  EXPECT_EQ(message(), "none");
  EXPECT_THAT(message(kNow + 50ms), StartsWith("rank 2 on node died"));
}

TEST_F(FailureDetection, AFaultOfAllNamesNoRank) {
  for (int rank = 0; rank < 4; ++rank) end(rank, failed, 0ms, "no such file");
  EXPECT_EQ(message(), "no such file");
}

TEST_F(FailureDetection, ListsThoseThatNeverCame) {
  ranks[1].state = ranks[2].state = missing;
  EXPECT_EQ(message(70s), "none");
  EXPECT_THAT(message(80s), HasSubstr("ranks 1-2 never arrived"));
}

}  // namespace
}  // namespace meshc::runtime
