#include "ir/spmd/pipeline.h"

#define GET_OP_CLASSES
#include "ir/spmd/pipeline.cc.inc"

using namespace mlir;

namespace meshc::spmd {

void SpmdDialect::addPipelineOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/spmd/pipeline.cc.inc"
      >();
}

ArrayAttr timetableAttr(mlir::Builder& b, const Timetable& timetable) {
  SmallVector<Attribute> stages;
  for (const std::vector<Turn>& turns : timetable.stages) {
    SmallVector<int32_t> fields;
    for (const auto& [verb, segment, microbatch, chunk, kept, buffer, nextBuffer] : turns) {
      fields.append({verb, segment, microbatch, chunk, kept, buffer, nextBuffer});
    }
    stages.push_back(b.getDenseI32ArrayAttr(fields));
  }
  return b.getArrayAttr(stages);
}

bool runsOnOneStage(Operation* op) {
  auto task = op->getParentOfType<TaskOp>();
  return task && task.getParentOp().getNumStages() > 1 && task.getSegment() % 2 == 0;
}

std::vector<Turn> PipelineOp::getTurns(size_t stage) {
  std::vector<Turn> turns;
  for (ArrayRef<int32_t> f = cast<DenseI32ArrayAttr>(getTimetable()[stage]); !f.empty();
       f = f.drop_front(kTurnFields)) {
    turns.push_back({static_cast<Turn::Verb>(f[0]), f[1], f[2], f[3], f[4], f[5], f[6]});
  }
  return turns;
}

LogicalResult PipelineOp::verifyRegions() {
  if (getBody()->getArgumentTypes() != getResultTypes() ||
      getInits().getTypes() != getResults().take_front(getInits().size()).getTypes()) {
    return emitOpError("needs an argument for each result, and the first results as its inits");
  }
  if (!llvm::all_of(llvm::make_pointer_range(*getBody()), llvm::IsaPred<TaskOp>)) {
    return emitOpError("may hold only tasks");
  }
  if (getAxes().empty() != getTimetable().empty() ||
      (getAxes().empty() && !llvm::hasSingleElement(*getBody()))) {
    return emitOpError("needs either axes and a timetable, or one task");
  }
  for (const DenseI32ArrayAttr turns : getTimetable().getAsRange<DenseI32ArrayAttr>()) {
    if (turns.size() % kTurnFields != 0) return emitOpError("has an incomplete turn");
  }
  return success();
}

Turn::Verb TaskOp::getVerb() {
  if (!getPortion()) return Turn::Run;
  return getPortion() == Portion::inputs ? Turn::RunInputs : Turn::RunWeights;
}

SmallVector<Value> TaskOp::getParts(Index index) {
  SmallVector<Value> parts;
  for (const BlockArgument part : getBody()->getArguments()) {
    if (getIndex(part.getArgNumber()) == index) parts.push_back(part);
  }
  return parts;
}

int64_t TaskOp::getNumParts(Index index) {
  int64_t count = 0;
  for (const auto [i, tensor] : llvm::enumerate(getTensors())) {
    if (getIndex(i) != index) continue;
    count = std::min(count == 0 ? INT64_MAX : count, named::dimsOf(tensor).front().size);
  }
  return count;
}

LogicalResult TaskOp::verifyRegions() {
  const ValueRange parts = getBody()->getArguments();
  if (getIndices().size() != getNumOperands() || parts.size() != getNumOperands()) {
    return emitOpError("needs an index and an argument for each tensor");
  }
  for (const auto [i, tensor, part] : llvm::enumerate(getTensors(), parts)) {
    const size_t picked = getIndex(i) == Index::none ? 0 : 1;
    const named::DimsRef dims = named::dimsOf(tensor);
    if (dims.size() < picked ||
        part.getType() != named::typeOf(tensor).withDims(dims.drop_front(picked))) {
      return emitOpError("needs each argument to be a part of its tensor");
    }
  }
  const ValueRange written = getFinish()->getOperands();
  if (written.getTypes() != parts.take_front(written.size()).getTypes()) {
    return emitOpError("must finish with new contents for its first parts");
  }
  for (Value tensor : getTensors().take_front(written.size())) {
    if (tensor.getParentBlock() != (*this)->getBlock()) {
      return emitOpError("may overwrite only the pipeline's own tensors");
    }
  }
  return success();
}

}  // namespace meshc::spmd
