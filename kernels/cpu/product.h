#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Matrix products in blocks that stay in cache. Their results do not depend on the number of
/// threads, and only the constructor allocates.
class BlockedProducts {
 public:
  /// Prepares to run on the calling thread's share of threads.
  explicit BlockedProducts(InstructionSet instructions);

  /// It has no epilogue but the bias.
  void multiply(const Product& shape, const void* a, const void* b, void* c, const void* bias);

  InstructionSet instructions() const { return instructions_; }

 private:
  struct Slab;

  /// A thread's packed block of b, and the number of the block that it holds.
  struct alignas(64) PackedBlock {
    float* data;
    int64_t number;
  };

  float* packed_rows(const Slab& slab, int64_t entry, int64_t row) const;
  void pack_rows(const Slab& slab);
  void multiply(const Slab& slab);

  InstructionSet instructions_;
  std::unique_ptr<float, decltype(&std::free)> scratch_;
  std::vector<PackedBlock> blocks_;
  /// The packed rows of a slab, and the unrounded sums of a 16-bit result.
  float *slab_, *sums_;
};

}  // namespace meshc::kernels::cpu
