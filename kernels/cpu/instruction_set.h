#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// What simd/ is compiled for. The baseline is whatever the compiler assumes of every CPU: SSE2 or
/// NEON. The last two multiply bf16 as it is, and leave other precisions to avx512. The others
/// widen their operands to f32.
enum class InstructionSet : uint8_t { baseline, avx2, avx512, avx512_bf16, amx };

/// A CPU that has this one has all before it. Asking obtains the system's permission to use AMX.
InstructionSet widest_instruction_set();

/// The fastest here, for a program that was built for a CPU with these `features`,
/// in LLVM's names.
InstructionSet choose_instruction_set(bool multiplies_bf16,
                                      const std::vector<std::string>& features);

const char* name_of(InstructionSet instructions);

/// Calls `use` with the set that multiplies `operands`, as a constant.
template <class Use>
auto with_instruction_set([[maybe_unused]] InstructionSet instructions,
                          [[maybe_unused]] Precision operands, Use use) {
  using enum InstructionSet;
#ifdef __x86_64__
  if (instructions == amx && operands == Precision::bf16) {
    return use(std::integral_constant<InstructionSet, amx>());
  }
  if (instructions == avx512_bf16 && operands == Precision::bf16) {
    return use(std::integral_constant<InstructionSet, avx512_bf16>());
  }
  if (instructions >= avx512) return use(std::integral_constant<InstructionSet, avx512>());
  if (instructions == avx2) return use(std::integral_constant<InstructionSet, avx2>());
#endif
  return use(std::integral_constant<InstructionSet, baseline>());
}

}  // namespace meshc::kernels::cpu
