#include "passes/common/microbatches.h"

#include "ir/spmd/device_builder.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

bool isAccumulation(Operation* op) {
  auto sum = dyn_cast_if_present<spmd::AllReduceOp>(op);
  return sum && llvm::is_contained(sum.getAxes(), std::ssize(meshOf(op)));
}

Axes stageAxesOf(Operation* op, const Layout& layout) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan && scan.canBePipeline() ? layout.splittingAxesOf(scan.getDim()) : Axes();
}

SetVector<StringAttr> stackDims(FunctionOp function) {
  SetVector<StringAttr> dims;
  for (const NamedAttribute dim : NamedAttrList(function.getProgram().getStackDimsAttr())) {
    dims.insert(dim.getName());
  }
  for (ScanOp scan : function.getOps<ScanOp>()) {
    if (scan.canBePipeline()) dims.insert(scan.getDimAttr());
  }
  return dims;
}

Axes pipelineAxes(FunctionOp function, const Layout& layout) {
  for (const StringAttr dim : stackDims(function)) {
    if (Axes axes = layout.splittingAxesOf(dim.getValue()); !axes.empty()) return axes;
  }
  return {};
}

Layout withRounds(FunctionOp function, Layout layout) {
  for (const StringAttr dim : stackDims(function)) {
    if (function.getProgram().getInterleave() == 1 ||
        layout.splittingAxesOf(dim.getValue()).empty())
      continue;
    layout.rounds[dim.str()] = static_cast<int64_t>(function.getProgram().getInterleave());
  }
  return layout;
}

bool accumulates(FunctionOp function) {
  return function.getMicrobatches() > 1 || !pipelineAxes(function, layoutOf(function)).empty();
}

Value gatherOwnSlice(const Layout& layout, spmd::OwnSliceOp slice) {
  spmd::DeviceBuilder b(layout, slice);
  const DimsRef dims = dimsOf(slice);
  const Dimension member{freshName(b.getContext(), dims, "member"),
                         layout.ways(spmd::axesOf(slice))};
  Dimension part = *lookUp(dims, slice.getDimAttr());
  Dims divided{member, part};
  if (const int64_t rounds = layout.roundsOf(part.name.getValue()); rounds > 1) {
    part.size /= rounds;
    divided = {{freshName(b.getContext(), dims, "round"), rounds}, member, part};
  }
  const Expr parts = reshape(b(slice.getX()), replace(dims, part.name, divided));
  return reshape(gather(parts, b.deviceIndex(spmd::axesOf(slice)), member.name), dims);
}

}  // namespace meshc
