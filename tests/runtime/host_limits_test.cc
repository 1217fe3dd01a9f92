#include "runtime/base/host_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

class HostLimits : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& file, const char* text) const {
    fs::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("meshc-root-" + std::to_string(getpid()));
};

TEST_F(HostLimits, MemoryIsPhysicalMemoryWithoutALimit) {
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(usable_memory(root_), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

TEST_F(HostLimits, MemoryIsTheTightestLimitAmongAncestors) {
  write("proc/self/cgroup", "0::/user/job/step\n");
  write("sys/fs/cgroup/user/memory.max", "3000\n");
  write("sys/fs/cgroup/user/job/memory.max", "2000\n");
  write("sys/fs/cgroup/user/job/step/memory.max", "max\n");
  EXPECT_EQ(usable_memory(root_), 2000);
}

TEST_F(HostLimits, FindsAContainersLimitUnderVersionOne) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(usable_memory(root_), 4096);
}

TEST_F(HostLimits, CoresFollowAnAncestorsQuota) {
  const int all = usable_cores(root_);
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cores(root_), all);
  write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cores(root_), 1);
}

TEST_F(HostLimits, CoresFollowAQuotaUnderVersionOne) {
  const int all = usable_cores(root_);
  write("proc/self/cgroup", "6:cpuset:/other\n5:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cores(root_), all);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_cores(root_), 1);
}

}  // namespace
}  // namespace meshc::runtime
