#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/attention_scratch.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Attention that never stores the score matrix. Its results do not depend on the number of
/// threads, and only the constructor allocates.
class TiledAttention {
 public:
  /// Prepares to run any of `shapes` on the calling thread's share of threads.
  TiledAttention(std::span<const Attention> shapes, InstructionSet instructions);

  void forward(const Attention& shape, const AttentionInputs& inputs, void* out, float* lse);
  void backward(const Attention& shape, const AttentionInputs& inputs,
                const AttentionGradients& gradients);

 private:
  InstructionSet instructions_;
  std::vector<AttentionScratch> scratch_;
};

}  // namespace meshc::kernels::cpu
