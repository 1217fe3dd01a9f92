// The instructions that a whole warp executes together, with the PTX manual's layouts.
#pragma once

#include <cstdint>
#include <limits>

namespace meshc::emulator {

/// ldmatrix.m8n8.x4.b16
void load_matrices(bool transpose, uint32_t* to, const void* row, int line);

/// mma.m16n8k16.row.col with f32 sums, of bf16 or else f16.
void mma(bool is_bf16, float* upper, float* lower, const uint32_t* a, const uint32_t* b, int line);

/// Counts down with each mma. Below zero the GPU takes two of a's registers for each other, as if
/// the layouts here were not the hardware's.
inline int64_t sound_mma_count = std::numeric_limits<int64_t>::max();

}  // namespace meshc::emulator
