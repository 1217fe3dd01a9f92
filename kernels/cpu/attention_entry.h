// The seam between attention's loops over the batch and its vector code for one batch entry.
#pragma once

#include <cstdint>

#include "kernels/cpu/attention_scratch.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// The inputs at one index of the batch dimensions.
struct AttentionEntry {
  const Attention& shape;
  const float *q, *k, *v;
  const uint8_t* mask;
  const float* bias;
  const int64_t* random_rows;  ///< Null without dropout.
  uint64_t random_stream;
  int64_t query_start, key_start;
};

/// An entry's part of a gradient. Entries may share it: the first overwrites and the others add.
struct GradientSlice {
  float* data;
  bool first;
};

struct EntryGradients {
  const float *lse, *delta, *d_out;
  GradientSlice d_q, d_k, d_v, d_bias;
};

/// Computes the queries in [begin, end). `lse` may be null.
template <InstructionSet>
void attend(const AttentionEntry& entry, int64_t begin, int64_t end, float* out, float* lse,
            const AttentionScratch& scratch);

template <InstructionSet>
void differentiate_attention(const AttentionEntry& entry, const EntryGradients& gradients,
                             const AttentionScratch& scratch);

}  // namespace meshc::kernels::cpu
