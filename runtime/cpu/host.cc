#include "runtime/cpu/host.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

namespace meshc::runtime::cpu {
namespace {

namespace fs = std::filesystem;

/// Lowers `limit` to that of `group` and of each of its ancestors. A container sees its own group
/// at the top of the hierarchy, so folders further down may not exist.
void apply_group_limits(const fs::path& hierarchy, fs::path group, const char* file,
                        int64_t& limit) {
  for (;; group = group.parent_path()) {
    // A missing file and the word "max" both fail to parse, and both mean no limit.
    if (int64_t bytes = 0; std::ifstream(hierarchy / group / file) >> bytes) {
      limit = std::min(limit, bytes);
    }
    if (group.empty()) return;
  }
}

/// LLVM lists many more, which only intrinsics and system code reach.
std::map<std::string, bool> features_that_loops_use() {
#ifdef __x86_64__
// The built-in takes only a literal.
#define MESHC_FEATURE(name) {name, __builtin_cpu_supports(name) != 0}
  return {MESHC_FEATURE("sse3"),
          MESHC_FEATURE("ssse3"),
          MESHC_FEATURE("sse4.1"),
          MESHC_FEATURE("sse4.2"),
          MESHC_FEATURE("sse4a"),
          MESHC_FEATURE("popcnt"),
          MESHC_FEATURE("lzcnt"),
          MESHC_FEATURE("movbe"),
          MESHC_FEATURE("bmi"),
          MESHC_FEATURE("bmi2"),
          MESHC_FEATURE("avx"),
          MESHC_FEATURE("avx2"),
          MESHC_FEATURE("f16c"),
          MESHC_FEATURE("fma"),
          MESHC_FEATURE("fma4"),
          MESHC_FEATURE("xop"),
          MESHC_FEATURE("gfni"),
          MESHC_FEATURE("avxvnni"),
          MESHC_FEATURE("avx512f"),
          MESHC_FEATURE("avx512bw"),
          MESHC_FEATURE("avx512cd"),
          MESHC_FEATURE("avx512dq"),
          MESHC_FEATURE("avx512vl"),
          MESHC_FEATURE("avx512bf16"),
          MESHC_FEATURE("avx512bitalg"),
          MESHC_FEATURE("avx512fp16"),
          MESHC_FEATURE("avx512ifma"),
          MESHC_FEATURE("avx512vbmi"),
          MESHC_FEATURE("avx512vbmi2"),
          MESHC_FEATURE("avx512vnni"),
          MESHC_FEATURE("avx512vpopcntdq")};
#undef MESHC_FEATURE
#else
  return {};
#endif
}

}  // namespace

int64_t usable_memory(const fs::path& root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::istringstream fields(line);
    std::string id, controllers, path;
    std::getline(fields, id, ':');
    std::getline(fields, controllers, ':');
    std::getline(fields, path);
    const fs::path group = fs::path(path).relative_path();
    // Version 2 of control groups has one hierarchy, and version 1 has one per controller.
    if (controllers.empty()) {
      apply_group_limits(root / "sys/fs/cgroup", group, "memory.max", limit);
    } else if (controllers == "memory") {
      apply_group_limits(root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes", limit);
    }
  }
  return limit;
}

std::vector<std::string> missing_cpu_features(const std::vector<std::string>& features) {
  std::vector<std::string> missing;
  for (const auto& [name, present] : features_that_loops_use()) {
    if (!present && std::ranges::find(features, name) != features.end()) missing.push_back(name);
  }
  return missing;
}

}  // namespace meshc::runtime::cpu
