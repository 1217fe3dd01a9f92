#include "passes/schedule/loop_indices.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

constexpr unsigned kTurnIndices = spmd::getMaxEnumValForIndex();

unsigned indicesAround(Operation* op) {
  Operation* parent = op->getParentOp();
  if (isa<FunctionOp>(parent)) return 0;
  return indicesAround(parent) + (isa<ScanOp>(parent)         ? 1
                                  : isa<spmd::TaskOp>(parent) ? kTurnIndices
                                                              : 0);
}

}  // namespace

AffineExpr indexOf(ScanOp scan) { return getAffineDimExpr(indicesAround(scan), scan.getContext()); }

AffineExpr indexOf(spmd::TaskOp task, spmd::Index field) {
  if (field == spmd::Index::none) return nullptr;
  return getAffineDimExpr(indicesAround(task) + static_cast<unsigned>(field) - 1,
                          task.getContext());
}

SmallVector<std::string> indexNames(Block* block) {
  Operation* loop = block->getParentOp();
  if (isa<FunctionOp>(loop)) return {};
  SmallVector<std::string> names = indexNames(loop->getBlock());
  if (auto scan = dyn_cast<ScanOp>(loop)) {
    names.push_back(scan.canBePipeline() ? "layer" : "position" + std::to_string(names.size()));
  } else if (isa<spmd::TaskOp>(loop)) {
    for (const unsigned field : llvm::seq_inclusive(1U, kTurnIndices)) {
      names.push_back(stringifyIndex(static_cast<spmd::Index>(field)).str());
    }
  }
  return names;
}

}  // namespace meshc
