// How the processes of a job choose their GPUs.
#include "runtime/engine/cuda/placement.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Process {
  const char* gpus;
  const char* host_id = "";
};

/// Lets processes run one after another: each is stopped once it has spoken, until all have.
struct TurnTaking final : World {
  struct Stop {};

  int process() const override { return turn; }
  int processes() const override { return count; }
  std::vector<std::string> exchange(std::string_view /*purpose*/, std::string_view text) override {
    if (std::ssize(texts) == count) return texts;
    texts.emplace_back(text);
    throw Stop();
  }
  void report_progress() override {}

  int turn = 0, count = 0;
  std::vector<std::string> texts;
};

/// The number, on its host, of the GPU that each takes.
std::vector<int> choices(const std::vector<Process>& processes) {
  TurnTaking world;
  world.count = static_cast<int>(processes.size());
  const auto take = [&](int rank) {
    setenv("MESHC_EMULATOR_GPUS", processes[rank].gpus, 1);
    setenv("NCCL_HOSTID", processes[rank].host_id, 1);
    world.turn = rank;
    return std::stoi(pci_bus_id(place_devices(world.count, world).at(0).gpu).substr(5));
  };
  for (int rank = 0; rank < world.count; ++rank) EXPECT_THROW(take(rank), TurnTaking::Stop);
  std::vector<int> gpus(world.count);
  for (int rank = 0; rank < world.count; ++rank) gpus[rank] = take(rank);
  return gpus;
}

class Placements : public ::testing::Test {
  void TearDown() override {
    unsetenv("MESHC_EMULATOR_GPUS");
    unsetenv("NCCL_HOSTID");
  }
};

TEST_F(Placements, DifferWhetherARankSeesOneGpuSomeOrAll) {
  EXPECT_THAT(choices({{"2"}, {"0"}, {"1"}}), ElementsAre(2, 0, 1));
  EXPECT_THAT(choices({{"0,1,2,3"}, {"0,1,2,3"}, {"0,1,2,3"}}), ElementsAre(0, 1, 2));
  // As when a launcher deals ranks to two hosts in turn.
  EXPECT_THAT(choices({{"0,1"}, {"4,5"}, {"0,1"}, {"4,5"}}), ElementsAre(0, 4, 1, 5));
}

TEST_F(Placements, AreSharedOnlyByRanksThatNcclTakesForDifferentHosts) {
  const auto refuses = [](const char* ranks) {
    return ThrowsMessage<Error>(AllOf(HasSubstr(ranks), HasSubstr("one rank for each GPU")));
  };
  EXPECT_THAT([] { choices({{"0,1"}, {"0,1"}, {"0,1"}}); }, refuses("ranks 0 and 2 would share"));
  EXPECT_THAT([] { choices({{"0"}, {"1"}, {"1,2"}}); }, refuses("ranks 1 and 2 would share"));
  EXPECT_THAT([] { choices({{"3", "a"}, {"3", "a"}}); }, refuses("ranks 0 and 1 would share"));
  EXPECT_THAT(choices({{"3", "a"}, {"3", "b"}}), ElementsAre(3, 3));
}

}  // namespace
}  // namespace meshc::runtime::cuda
