#include "tools/check/explain.h"

#include "ir/layout/syntax.h"
#include "ir/named/ops.h"
#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/loop_results.h"
#include "passes/generate/text.h"
#include "tools/base/divisors.h"

namespace meshc {
namespace {

/// As in "heads splits evenly 1, 5 or 25 ways".
std::string describeEvenSplits(const Extent& dim, int64_t ways) {
  constexpr ptrdiff_t kListed = 8;
  const std::vector<int64_t> all = divisorsOf(dim.size);
  if (all.size() == 1) return say("{0} cannot be split evenly", dim.name);
  const ptrdiff_t count = std::min(std::ssize(all), kListed);
  const ptrdiff_t above = std::ranges::upper_bound(all, ways) - all.begin();
  const llvm::ArrayRef nearest = llvm::ArrayRef(all).slice(
      std::clamp<ptrdiff_t>(above - count / 2, 0, std::ssize(all) - count), count);
  return say("{0} splits evenly {1:$[, ]} or {2} ways{3}", dim.name,
             llvm::make_range(nearest.begin(), nearest.end() - 1), nearest.back(),
             count < std::ssize(all) ? ", among others" : "");
}

std::string describeVariable(named::VariableOp op) {
  if (op.getKind() == named::VariableKind::cache) return "a cache";
  return say("the {0} '{1}'",
             op.isParameter() ? "parameter"
             : op.getOf()     ? "optimizer's state"
                              : "state",
             op.getStoredName());
}

}  // namespace

Diagnostic explain(const Misfit& misfit, const Layout& layout, const Origins& origins) {
  auto meshOf = [&](const Extent& dim) {
    const Axes axes = layout.axesOf(dim.name);
    return say("the mesh dimension {0}, of size {1} (from {2})",
               llvm::join(layout.namesOf(axes), "+"), layout.ways(axes), origins.mesh);
  };
  auto ruleOf = [&](const Extent& dim) {
    return say("the rule {0} (from {1}) splits {2} over {3}", printRules(layout.rulesFor(dim.name)),
               origins.rules, dim.name, meshOf(dim));
  };
  const Extent& dim = misfit.dimensions.front();
  switch (misfit.kind) {
    case Misfit::Kind::AmbiguousRules:
      return {"ambiguous-rules",
              misfit.message,
              {say("the dimension {0} has the rules {1} (from {2}), but may have only one",
                   dim.name, printRules(layout.rulesFor(dim.name)), origins.rules)}};
    case Misfit::Kind::SharedMeshDimension:
      return {"shared-mesh-dimension",
              misfit.message,
              {ruleOf(dim), ruleOf(misfit.dimensions.back()),
               say("so no device would hold one slice of {0} together with another slice of {1}",
                   dim.name, misfit.dimensions.back().name)}};
    case Misfit::Kind::Indivisible: {
      const auto origin = origins.dimensions.find({dim.name, dim.size});
      return {
          "not-divisible",
          misfit.message,
          {say("the dimension {0} has size {1} (from {2}), which is no multiple of {3}", dim.name,
               dim.size, origin == origins.dimensions.end() ? origins.sizes : origin->second,
               layout.ways(layout.axesOf(dim.name))),
           ruleOf(dim), describeEvenSplits(dim, layout.ways(layout.axesOf(dim.name)))}};
    }
    case Misfit::Kind::SplitAxis:
      return {"split-axis",
              misfit.message,
              {say("this op needs all of the dimension {0}, of size {1}, on each device", dim.name,
                   dim.size),
               ruleOf(dim)}};
  }
  llvm_unreachable("every kind returns");
}

std::string describeTensor(mlir::Value value) {
  return llvm::TypeSwitch<mlir::Operation*, std::string>(spmd::beforeWait(value).getDefiningOp())
      .Case([](named::InputOp op) { return say("the input '{0}'", op.getName()); })
      .Case([](named::ReadOp op) { return describeVariable(op.lookUpVariable()); })
      .Case([](named::ScanOp op) {
        return op.getKind() == named::LoopKind::layers ? "a result of the stack"
                                                       : "a result of the scan";
      })
      .Default([](mlir::Operation* op) {
        const llvm::StringRef name = spmd::shortNameOf(op);
        return say("the result of {0}", name == "launch" ? "a fused kernel" : name);
      });
}

std::string describeBuffer(const PlacedBuffer& buffer) {
  if (named::VariableOp unread = buffer.unread) {
    return say("{0}, {1}, from {2}", describeVariable(unread),
               describeShape(toExtents(unread.getType().getDims())), modelLine(unread.getLoc()));
  }
  mlir::Value source = buffer.value;
  std::string what = describeTensor(source);
  if (source.getDefiningOp<spmd::PipelineOp>()) {
    what = "a tensor of the microbatches in flight";
  } else if (auto scan = source.getDefiningOp<named::ScanOp>()) {
    source = named::rootOf(
        scan.getYield()->getOperand(llvm::cast<mlir::OpResult>(source).getResultNumber()));
    const char* turn = scan.getKind() == named::LoopKind::time ? "position" : "layer";
    what = llvm::isa<mlir::BlockArgument>(source)
               ? say("each {0}'s input", turn)
               : say("{0} in each {1}", describeTensor(source), turn);
    what += ", kept for the backward pass";
  }
  auto function = source.getParentRegion()->getParentOfType<named::FunctionOp>();
  for (named::OutputOp output : function.getOps<named::OutputOp>()) {
    if (buffer.kind == BufferKind::Gradients &&
        placeOf(output.getValue()) == placeOf(buffer.value)) {
      what = say("the gradient of '{0}'", output.getName());
    }
  }
  return say("{0}, {1}, from {2}", what, describeShape(toExtents(named::dimsOf(buffer.value))),
             modelLine(sourceLocationOf(source)));
}

}  // namespace meshc
