#include <set>

#include "ir/named/dataflow.h"
#include "mlir/Pass/PassManager.h"
#include "passes/common/dependencies.h"
#include "passes/common/microbatches.h"
#include "passes/generate/text.h"
#include "passes/passes.h"
#include "passes/validate/alignment.h"
#include "tools/base/diagnostics.h"
#include "tools/report/sections.h"

using namespace mlir;
using namespace meshc::named;
using nlohmann::json;

namespace meshc {
namespace {

constexpr size_t kMaxOfEachKind = 500;

/// The global program with ZeRO's shards, still at its true sizes.
OwningOpRef<ModuleOp> withShardedState(const Validation& validation) {
  OwningOpRef<ModuleOp> module = validation.laidOut();
  PassManager pm(programOf(*module)->getName());
  pm.addPass(createShardState());
  if (failed(pm.run(programOf(*module))))
    throw std::logic_error("the state of a valid layout does not shard");
  return module;
}

class TensorList {
 public:
  TensorList(const Validation& validation, FunctionOp function, SourceLines& sources)
      : layout(withRounds(function, layoutOf(function))),
        microbatches(static_cast<int64_t>(function.getMicrobatches())),
        sources(sources) {
    padding = planAlignedPadding(function.getProgram());
    if (microbatches > 1) findMicrobatchDims(validation);
  }

  void add(const std::string& kind, StringRef name, Location location, DimsRef dims) {
    if (++counts[kind] > kMaxOfEachKind) return void(++leftOut);
    json described = json::array();
    for (const Dimension dim : dims) described.push_back(describe(dim));
    list.push_back({{"kind", kind},
                    {"name", clipped(name)},
                    {"source", sources.indexOf(location)},
                    {"dims", described}});
  }

  /// One for each line and shape. Inside a stack, each layer has its own.
  void addActivations(Operation* op) {
    if (isa<InputOp, ReadOp, ConstantOp, RegroupOp, ScanOp>(op)) return;
    for (const Value result : op->getResults()) {
      if (dimsOf(result).empty()) continue;
      Dims dims(dimsOf(result));
      if (auto scan = op->getParentOfType<ScanOp>()) dims.insert(dims.begin(), scan.getDimension());
      const std::string line = modelLine(op->getLoc());
      if (seen.emplace(line, describeShape(toExtents(dims))).second)
        add("activation", line, result.getLoc(), dims);
    }
  }

  json list = json::array();
  int64_t leftOut = 0;

 private:
  /// Reshapes pass the microbatches on to other dimensions, which shows in their sizes.
  void findMicrobatchDims(const Validation& validation) {
    const OwningOpRef<ModuleOp> module = validation.laidOut();
    runPhases(*module, Phase::Validate, Phase::Validate);
    microbatchDim = mainFunctionOf(*module).getMicrobatchDimAttr();
    module.get().walk([&](Operation* op) {
      for (const Value result : op->getResults()) {
        for (const Dimension dim : dimsOf(result)) ofOneMicrobatch.insert({dim.name, dim.size});
      }
    });
  }

  /// Its padded entries are cut into `rounds` parts, and each of those among the devices of `axes`.
  json describe(Dimension dim) const {
    const int64_t padded = padding.paddedSize(dim);
    const bool byMicrobatch =
        microbatches > 1 &&
        (dim.name == microbatchDim || !ofOneMicrobatch.contains({dim.name, padded})) &&
        ofOneMicrobatch.contains({dim.name, padded / microbatches});
    const auto interleaved = layout.rounds.find(dim.name.getValue());
    int64_t rounds = interleaved == layout.rounds.end() ? 1 : interleaved->second;
    if (byMicrobatch) rounds = microbatches;
    const Axes axes = layout.splittingAxesOf(dim.name.getValue());
    return {{"name", clipped(dim.name.getValue())},
            {"size", dim.size},
            {"padded", padded},
            {"axes", axes},
            {"rounds", axes.empty() ? 1 : rounds},
            {"byMicrobatch", byMicrobatch}};
  }

  Layout layout;
  Padding padding;
  int64_t microbatches;
  StringAttr microbatchDim;
  DenseSet<std::pair<StringAttr, int64_t>> ofOneMicrobatch;
  SourceLines& sources;
  std::map<std::string, size_t> counts;
  std::set<std::pair<std::string, std::string>> seen;
};

}  // namespace

json tensorsSection(const Validation& validation, SourceLines& sources) {
  const OwningOpRef<ModuleOp> module = withShardedState(validation);
  FunctionOp function = mainFunctionOf(*module);
  TensorList tensors(validation, function, sources);
  for (InputOp op : function.getOps<InputOp>())
    tensors.add("input", op.getName(), op.getLoc(), dimsOf(op));
  for (VariableOp op : programOf(*module).getOps<VariableOp>()) {
    tensors.add(op.isParameter() ? "parameter" : "state", op.getStoredName(), op.getLoc(),
                op.getType().getDims());
  }
  const DenseSet<Operation*> forward = withDependencies(llvm::map_to_vector(
      outputsOf(function), [](Value output) { return output.getDefiningOp(); }));
  for (Operation& op : *function.getBody()) {
    if (forward.contains(&op)) op.walk([&](Operation* each) { tensors.addActivations(each); });
  }
  return {{"list", tensors.list},
          {"leftOut", tensors.leftOut},
          {"stageAxes", pipelineAxes(function, layoutOf(function))}};
}

}  // namespace meshc
