#include "runtime/base/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <vector>

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

/// The folders of this process's control groups for a controller, and of their ancestors. A
/// container sees its own group at the top of the hierarchy, so those further down may not exist.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::istringstream fields(line);
    std::string id, controllers, path;
    std::getline(fields, id, ':');
    std::getline(fields, controllers, ':');
    std::getline(fields, path);
    // Version 2 of control groups has one hierarchy, and version 1 has one per controller.
    fs::path hierarchy = root / "sys/fs/cgroup";
    if (!controllers.empty()) {
      if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
      hierarchy /= controller;
    }
    for (fs::path group = fs::path(path).relative_path(); !group.empty();
         group = group.parent_path()) {
      folders.push_back(hierarchy / group);
    }
    folders.push_back(hierarchy);
  }
  return folders;
}

/// A missing file, "max" and -1 all mean no limit.
bool read_limit(const fs::path& path, auto&... numbers) {
  std::ifstream file(path);
  return (file >> ... >> numbers) && ((numbers > 0) && ...);
}

}  // namespace

int usable_cores(const fs::path& root) {
  // One cpu_set_t holds 1,024 cores, and the call fails on a machine that has more.
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  int64_t cores = CPU_COUNT_S(sizeof mask, mask.data());
  for (const fs::path& group : control_groups(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (read_limit(group / "cpu.max", quota, period) ||
        (read_limit(group / "cpu.cfs_quota_us", quota) &&
         read_limit(group / "cpu.cfs_period_us", period))) {
      cores = std::min(cores, (quota + period - 1) / period);
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t usable_memory(const fs::path& root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; read_limit(group / file, bytes)) {
        limit = std::min(limit, bytes);
      }
    }
  }
  return limit;
}

std::string allowed_cores() {
  std::ifstream status("/proc/thread-self/status");
  std::string word;
  while (status >> word && word != "Cpus_allowed_list:") continue;
  return status >> word ? word : "unknown";
}

}  // namespace meshc::runtime
