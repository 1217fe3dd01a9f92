#include "runtime/training/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>

namespace meshc::runtime {

int usable_cores() {
  // One cpu_set_t holds 1,024 cores, and the call fails on a machine that has more.
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  int64_t cores = CPU_COUNT_S(sizeof mask, mask.data());
  // The quota reads "max" where there is none.
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  if (limit >> quota >> period) cores = std::min(cores, (quota + period - 1) / period);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

std::string allowed_cores() {
  std::ifstream status("/proc/thread-self/status");
  std::string word;
  while (status >> word && word != "Cpus_allowed_list:") continue;
  return status >> word ? word : "unknown";
}

}  // namespace meshc::runtime
