#include "passes/microbatches.h"

#include "ir/named/local_builder.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

bool isAccumulation(Operation* op) {
  auto sum = dyn_cast_if_present<spmd::AllReduceOp>(op);
  return sum && llvm::is_contained(sum.getAxes(),
                                   std::ssize(op->getParentOfType<ProgramOp>().parseLayout().mesh));
}

Axes stageAxesOf(Operation* op, const Layout& layout) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan ? layout.splittingAxesOf(scan.getDim()) : Axes();
}

Axes pipelineAxes(ProgramOp program, const Layout& layout) {
  for (Operation& op : *program.getBody()) {
    if (Axes axes = stageAxesOf(&op, layout); !axes.empty()) return axes;
  }
  return {};
}

Layout withRounds(ProgramOp program, Layout layout) {
  if (program.getInterleave() == 1) return layout;
  program.walk([&](ScanOp scan) {
    if (stageAxesOf(scan, layout).empty()) return;
    layout.rounds[scan.getDim().str()] = static_cast<int64_t>(program.getInterleave());
  });
  return layout;
}

bool accumulates(ProgramOp program) {
  return program.getMicrobatches() > 1 || !pipelineAxes(program, program.parseLayout()).empty();
}

Expr gatherOwnSlice(named::Builder& b, const Layout& layout, spmd::OwnSliceOp slice) {
  const DimsRef dims = dimsOf(slice);
  const Dimension member{freshName(b.getContext(), dims, "member"),
                         layout.ways(spmd::axesOf(slice))};
  const Dims divided =
      replace(dims, slice.getDimAttr(), {member, *lookUp(dims, slice.getDimAttr())});
  const Expr parts = reshape(b(slice.getX()), divided);
  return gather(parts, deviceIndex(b, layout, slice.getAxes()), member.name);
}

}  // namespace meshc
