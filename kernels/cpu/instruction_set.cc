#include "kernels/cpu/instruction_set.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace meshc::kernels::cpu {
namespace {

#ifdef __x86_64__
InstructionSet widest_for_f32() {
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return InstructionSet::avx512;
  }
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return has_avx2 ? InstructionSet::avx2 : InstructionSet::baseline;
}

bool has_dot_products() { return __builtin_cpu_supports("avx512bf16"); }

/// Intel's cores start half as many of these as of f32's multiply-adds, and so gain nothing.
bool dot_products_pay() { return __builtin_cpu_is("amd"); }

/// Linux saves the tile registers only for a process that has asked, and can since version 5.16.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return __builtin_cpu_supports("amx-bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#else
InstructionSet widest_for_f32() { return InstructionSet::baseline; }
bool has_dot_products() { return false; }
bool dot_products_pay() { return false; }
bool may_use_tiles() { return false; }
#endif

}  // namespace

InstructionSet widest_instruction_set() {
  if (widest_for_f32() != InstructionSet::avx512 || !has_dot_products()) return widest_for_f32();
  return may_use_tiles() ? InstructionSet::amx : InstructionSet::avx512_bf16;
}

InstructionSet choose_instruction_set(bool multiplies_bf16,
                                      const std::vector<std::string>& features) {
  const auto is_built_for = [&](const char* name) { return std::ranges::count(features, name); };
  if (!multiplies_bf16 || !is_built_for("avx512bf16")) return widest_for_f32();
  const InstructionSet widest = widest_instruction_set();
  if (widest == InstructionSet::amx && is_built_for("amx-bf16")) return widest;
  return std::min(widest, dot_products_pay() ? InstructionSet::avx512_bf16 : widest_for_f32());
}

const char* name_of(InstructionSet instructions) {
  constexpr const char* kNames[] = {"baseline", "AVX2", "AVX-512", "AVX-512 BF16", "AMX"};
  return kNames[static_cast<int>(instructions)];
}

}  // namespace meshc::kernels::cpu
