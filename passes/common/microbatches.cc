#include "passes/common/microbatches.h"

#include "ir/layout/syntax.h"
#include "ir/named/local_builder.h"
#include "ir/named/notes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

bool isAccumulation(Operation* op) {
  auto sum = dyn_cast_if_present<spmd::AllReduceOp>(op);
  if (!sum) return false;
  const Extents mesh = parseMesh(op->getParentOfType<ProgramOp>().getMesh());
  return llvm::is_contained(sum.getAxes(), std::ssize(mesh));
}

Axes stageAxesOf(Operation* op, const Layout& layout) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan ? layout.splittingAxesOf(scan.getDim()) : Axes();
}

SetVector<StringAttr> stackDims(ProgramOp program) {
  SetVector<StringAttr> dims;
  if (const auto noted = program->getAttrOfType<DictionaryAttr>(kStackDims)) {
    for (const NamedAttribute dim : noted) dims.insert(dim.getName());
  }
  for (ScanOp scan : program.getOps<ScanOp>()) dims.insert(scan.getDimAttr());
  return dims;
}

Axes pipelineAxes(ProgramOp program, const Layout& layout) {
  for (const StringAttr dim : stackDims(program)) {
    if (Axes axes = layout.splittingAxesOf(dim.getValue()); !axes.empty()) return axes;
  }
  return {};
}

Layout withRounds(ProgramOp program, Layout layout) {
  for (const StringAttr dim : stackDims(program)) {
    if (program.getInterleave() == 1 || layout.splittingAxesOf(dim.getValue()).empty()) continue;
    layout.rounds[dim.str()] = static_cast<int64_t>(program.getInterleave());
  }
  return layout;
}

bool accumulates(ProgramOp program) {
  return program.getMicrobatches() > 1 || !pipelineAxes(program, program.parseLayout()).empty();
}

Expr gatherOwnSlice(named::Builder& b, const Layout& layout, spmd::OwnSliceOp slice) {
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
  return reshape(gather(parts, deviceIndex(b, layout, slice.getAxes()), member.name), dims);
}

}  // namespace meshc
