#include "passes/common/sums.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_NESTCONCATS
#include "passes/passes.h.inc"

namespace {

constexpr size_t kMaxParts = 4;

Value buildTree(named::Builder& b, ArrayRef<Value> parts, StringAttr dim) {
  if (parts.size() == 1) return parts.front();
  SmallVector<Value> branches;
  int64_t size = 0;
  for (const size_t width = llvm::divideCeil(parts.size(), kMaxParts); !parts.empty();
       parts = parts.drop_front(std::min(width, parts.size()))) {
    size += sizeAlong(branches.emplace_back(buildTree(b, parts.take_front(width), dim)), dim);
  }
  return ConcatOp::create(b, resized(branches.front(), {dim, size}), branches, dim);
}

/// Pads whose windows do not overlap become the parts of one concat, with zeros between them.
void concatenatePads(AddOp root, RewriterBase& rewriter) {
  SmallVector<PadOp> pads;
  SmallVector<Value> rest, parts;
  for (const Value term : termsOfSum(root)) {
    auto pad = term.getDefiningOp<PadOp>();
    if (pad && pad.getType() == root.getType() &&
        (pads.empty() || pad.getDim() == pads[0].getDim())) {
      pads.push_back(pad);
    } else {
      rest.push_back(term);
    }
  }
  if (pads.size() < 2) return;
  const StringAttr dim = pads[0].getDimAttr();
  int64_t filled = 0;
  for (PadOp pad : pads) filled += sizeAlong(pad.getX(), dim);
  if (pads.size() <= kMaxParts && filled != sizeAlong(root, dim)) return;

  named::Builder b(root);
  int64_t end = 0;
  auto fillUpTo = [&](int64_t start) {
    if (start > end) parts.push_back(b.zeros(resized(root, {dim, start - end})));
  };
  std::ranges::stable_sort(pads, {}, [](PadOp pad) { return pad.getStart(); });
  for (PadOp pad : pads) {
    const int64_t start = pad.getStartAttr().getInt();
    if (start < end) {
      rest.push_back(pad);
      continue;
    }
    fillUpTo(start);
    end = start + sizeAlong(parts.emplace_back(pad.getX()), dim);
  }
  fillUpTo(sizeAlong(root, dim));
  rest.push_back(buildTree(b, parts, dim));
  rewriter.replaceOp(root, addUp(b, rest).value);
}

struct NestConcatsPass : impl::NestConcatsBase<NestConcatsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation* op) {
      if (auto add = dyn_cast<AddOp>(op)) return concatenatePads(add, rewriter);
      auto concat = dyn_cast<ConcatOp>(op);
      if (!concat || concat.getParts().size() <= kMaxParts) return;
      named::Builder b(op);
      rewriter.replaceOp(op, buildTree(b, llvm::to_vector(concat.getParts()), concat.getDimAttr()));
    });
  }
};

}  // namespace
}  // namespace meshc
