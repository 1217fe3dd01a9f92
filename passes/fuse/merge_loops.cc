#include "passes/passes.h"

using namespace mlir;

namespace meshc {

#define GEN_PASS_DEF_MERGELOOPS
#include "passes/passes.h.inc"

namespace {

/// The stride of `index` in a load or store: 0 if it takes no part.
template <class AccessOp>
int64_t strideOf(AccessOp op, Value index) {
  for (const auto [own, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
    if (own == index) return stride;
  }
  return 0;
}

template <class AccessOp>
bool walksAsOne(Operation* user, Value outer, Value inner, int64_t innerSize) {
  auto op = dyn_cast<AccessOp>(user);
  return op && strideOf(op, outer) == strideOf(op, inner) * innerSize;
}

template <class AccessOp>
void dropIndex(OpOperand& use) {
  auto op = cast<AccessOp>(use.getOwner());
  const unsigned position = use.getOperandNumber() - op.getIndices().getBeginOperandIndex();
  SmallVector<int64_t> strides(op.getStrides());
  strides.erase(strides.begin() + position);
  op.setStrides(strides);
  op.getIndicesMutable().erase(position);
}

/// The last arguments of each of `blocks` are indices into `sizes`. Returns the sizes that remain.
SmallVector<int64_t> mergeLoops(ArrayRef<Block*> blocks, ArrayRef<int64_t> original) {
  SmallVector<int64_t> sizes(original);
  for (size_t inner = sizes.size(); inner-- > 1;) {
    auto indexAt = [&](Block* block, size_t loop) {
      return block->getArguments().take_back(sizes.size())[loop];
    };
    const bool mergeable = llvm::all_of(blocks, [&](Block* block) {
      const Value i = indexAt(block, inner - 1), j = indexAt(block, inner);
      auto isLinear = [&](Operation* user) {
        return walksAsOne<loop::LoadOp>(user, i, j, sizes[inner]) ||
               walksAsOne<loop::StoreOp>(user, i, j, sizes[inner]);
      };
      return llvm::all_of(i.getUsers(), isLinear) && llvm::all_of(j.getUsers(), isLinear);
    });
    if (!mergeable) continue;
    for (Block* block : blocks) {
      const BlockArgument outer = indexAt(block, inner - 1);
      while (!outer.use_empty()) {
        OpOperand& use = *outer.use_begin();
        isa<loop::LoadOp>(use.getOwner()) ? dropIndex<loop::LoadOp>(use)
                                          : dropIndex<loop::StoreOp>(use);
      }
      block->eraseArgument(outer.getArgNumber());
    }
    sizes[inner - 1] *= sizes[inner];
    sizes.erase(sizes.begin() + inner);
  }
  return sizes;
}

struct MergeLoopsPass : impl::MergeLoopsBase<MergeLoopsPass> {
  void runOnOperation() override {
    loop::KernelOp kernel = getOperation();
    // The index that counts parts stays by itself.
    const size_t first = kernel.dividesColumns() ? 1 : 0;
    SmallVector<int64_t> rows(kernel.getRows().take_front(first));
    rows.append(mergeLoops(kernel.getBody(), kernel.getRows().drop_front(first)));
    kernel.setRows(rows);
    // All sweeps merge alike, so that a lane meets the same columns in each.
    const auto sweeps = llvm::map_to_vector(kernel.getOps<loop::SweepOp>(),
                                            [](loop::SweepOp sweep) { return sweep.getBody(); });
    kernel.setColumns(mergeLoops(sweeps, kernel.getColumns()));
  }
};

}  // namespace
}  // namespace meshc
