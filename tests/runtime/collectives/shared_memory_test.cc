#include "runtime/collectives/shared_memory.h"

#include <thread>
#include <vector>

#include "runtime/base/mesh.h"
#include "tests/runtime/collectives/conformance.h"

namespace meshc::runtime::test {
namespace {

void run_devices(const Program& program, SharedMemory& memory, const DeviceBody& body) {
  std::vector<std::jthread> threads(device_count(program.mesh));
  for (int rank = 0; rank < std::ssize(threads); ++rank) {
    threads[rank] = std::jthread([&, rank] { body(rank, *memory.connect(rank)); });
  }
}

Launch launch(bool may_spin) {
  return [may_spin](const Program& program, const DeviceBody& body) {
    SharedMemory memory(program, may_spin);
    run_devices(program, memory, body);
  };
}

INSTANTIATE_TEST_SUITE_P(Blocking, Conformance, testing::Values(launch(false)));
INSTANTIATE_TEST_SUITE_P(Spinning, Conformance, testing::Values(launch(true)));

TEST(SharedMemory, AbortEndsPresentAndLaterWaits) {
  const Program program{.mesh = {{"x", 4}}, .groups = {{0}}};
  for (int calls_before = 0; calls_before < 100; ++calls_before) {
    SharedMemory memory(program, /*may_spin=*/calls_before % 2 == 0);
    run_devices(program, memory, [&](int rank, Collectives& collectives) {
      const auto count_members = [&] {
        int32_t members = 1;
        collectives.all_reduce(0, Type::i32, Reduction::sum, &members, &members, 1);
        return members;
      };
      for (int call = 0; call < calls_before; ++call) EXPECT_EQ(count_members(), 4);
      if (rank == 2) {
        memory.abort();
      } else {
        EXPECT_THROW(count_members(), Error);
      }
    });
  }
}

TEST(SharedMemory, AbortEndsSendsAndRecvs) {
  const Program program{.mesh = {{"x", 3}}, .groups = {{0}}};
  for (int attempt = 0; attempt < 100; ++attempt) {
    SharedMemory memory(program, /*may_spin=*/false);
    run_devices(program, memory, [&](int rank, Collectives& collectives) {
      int32_t value = 0;
      if (rank == 0) {
        EXPECT_THROW(collectives.send(0, Type::i32, &value, 1, 2), Error);
      } else if (rank == 1) {
        EXPECT_THROW(collectives.recv(0, Type::i32, &value, 1, 0), Error);
      } else {
        memory.abort();
      }
    });
  }
}

}  // namespace
}  // namespace meshc::runtime::test
