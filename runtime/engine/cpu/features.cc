#include "runtime/engine/cpu/features.h"

#include <algorithm>
#include <map>

namespace meshc::runtime::cpu {
namespace {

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

std::vector<std::string> missing_cpu_features(const std::vector<std::string>& features) {
  std::vector<std::string> missing;
  for (const auto& [name, present] : features_that_loops_use()) {
    if (!present && std::ranges::find(features, name) != features.end()) missing.push_back(name);
  }
  return missing;
}

kernels::cpu::InstructionSet instruction_set_for(const Program& program) {
  return kernels::cpu::choose_instruction_set(program.precision == "bf16", program.cpu_features);
}

}  // namespace meshc::runtime::cpu
