#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "tests/runtime/support/resumable.h"
#include "tests/runtime/support/thread_world.h"

namespace meshc::runtime::test {
namespace {

std::atomic<int> slow_calls, calls_without_a_report;

void count_slow_call() {
  thread_local int64_t reports_seen = -1;
  ++slow_calls;
  if (std::exchange(reports_seen, progress_reports) == progress_reports) ++calls_without_a_report;
}

using DiskCalls = Resumable;

TEST_F(DiskCalls, NoTwoComeWithoutAReportBetween) {
  slow_calls = calls_without_a_report = 0;
  const Flags flags = until(4, {"--checkpoint-keep", "1", "--save", scratch.path("out"), "--stats",
                                scratch.path("stats")});
  ASSERT_THAT(resumable_model(various_layouts()[1])->train_apart(flags), succeeds());
  EXPECT_GT(slow_calls, 30);
  EXPECT_EQ(calls_without_a_report, 0);
}

}  // namespace
}  // namespace meshc::runtime::test

// These take the place of the C library's, whose parameters have reserved names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int descriptor) {
  meshc::runtime::test::count_slow_call();
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

extern "C" int rename(const char* from, const char* to) noexcept {
  meshc::runtime::test::count_slow_call();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

extern "C" int unlink(const char* path) noexcept {
  meshc::runtime::test::count_slow_call();
  return unlinkat(AT_FDCWD, path, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
