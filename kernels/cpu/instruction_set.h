#pragma once

#include <cstdint>

namespace meshc::kernels::cpu {

/// What simd/ is compiled for. A CPU that has one has all before it. The baseline is whatever the
/// compiler assumes of every CPU: SSE2 or NEON.
enum class InstructionSet : uint8_t { baseline, avx2, avx512 };

InstructionSet widest_instruction_set();

}  // namespace meshc::kernels::cpu
