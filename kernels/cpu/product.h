#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/product_block.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Matrix products in blocks that stay in cache. Their results do not depend on the number of
/// threads, and only the constructor allocates.
class BlockedProducts {
 public:
  /// Prepares to run on the calling thread's share of threads.
  explicit BlockedProducts(InstructionSet instructions = widest_instruction_set());

  void multiply(const Product& shape, const float* a, const float* b, float* c);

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

  ProductKernels kernels_;
  std::unique_ptr<float, decltype(&std::free)> scratch_;
  std::vector<PackedBlock> blocks_;
};

}  // namespace meshc::kernels::cpu
