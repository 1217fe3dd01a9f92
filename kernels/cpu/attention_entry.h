// The seam between attention's loops over the batch and its vector code for one batch entry.
#pragma once

#include <cstdint>

#include "kernels/cpu/attention_scratch.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// The inputs at one index of the batch dimensions.
struct AttentionEntry {
  const Attention& shape;
  Factor q, k, v;  ///< With a line for each query or key.
  const uint8_t* mask;
  const int32_t *first_key, *last_key;
  const float* bias;
  const int64_t* random_rows;  ///< Null without dropout.
  uint64_t random_stream;
  int64_t query_start, key_start;
};

/// An entry's part of a gradient. Entries may share it: the first overwrites and the others add.
struct GradientSlice {
  MatricesOf<void> rows;
  /// If the rows are in 16 bits and get several terms: their sums in f32, padded to whole vectors.
  MatricesOf<void> sums;
  bool first;
};

struct EntryGradients {
  const float* lse;
  ConstElements out, d_out;
  GradientSlice d_q, d_k, d_v;
  float* d_bias;
  bool is_first_of_bias;
};

/// Computes the queries in [begin, end). `lse` may be null.
template <InstructionSet>
void attend(const AttentionEntry& entry, int64_t begin, int64_t end, Elements out, float* lse,
            const AttentionScratch& scratch);

template <InstructionSet>
void differentiate_attention(const AttentionEntry& entry, const EntryGradients& gradients,
                             const AttentionScratch& scratch);

}  // namespace meshc::kernels::cpu
