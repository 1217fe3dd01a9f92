// An executable of its own, because it replaces the global operator new.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// Inlined, these would look to the compiler like malloc paired with delete.
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace meshc::runtime::test {
namespace {

TEST(Allocation, StepsAfterTheFirstNeedNone) {
  const Scratch scratch;
  FakeModel model(various_layouts()[2]);
  model.add_tokens(4, 6, 256);
  model.program.groups = {{0, 1}};
  model.keeps_arenas = false;
  int64_t early = 0;
  int64_t late = 0;
  model.on_step = [&](int rank, int step, Arena&, Collectives& collectives) {
    float value = 0;
    collectives.all_reduce(0, Type::f32, Reduction::sum, &value, &value, 1);
    if (rank == 0) (step == 2 ? early : late) = allocations;
  };
  ASSERT_THAT(model.train({"--steps", "50", "--checkpoint-dir", scratch.path("checkpoints"),
                           "--metrics", scratch.path("metrics"), "--data",
                           scratch.write("a.txt", std::string(100, 'a'))}),
              succeeds());
  EXPECT_GT(early, 0);
  EXPECT_EQ(late, early);
}

}  // namespace
}  // namespace meshc::runtime::test
