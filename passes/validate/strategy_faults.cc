#include "passes/validate/strategy_faults.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "passes/common/microbatches.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

using Kind = StrategyFault::Kind;

/// Whether the first stage, which gets the most, has layers in all its chunks, and no more in all
/// than it would without interleaving.
bool dealsEvenly(int64_t layers, int64_t stages, int64_t chunks) {
  const int64_t chunk = llvm::divideCeilSigned(layers, stages * chunks),
                left = layers - (chunks - 1) * stages * chunk;
  return left > 0 &&
         (chunks - 1) * chunk + std::min(left, chunk) == llvm::divideCeilSigned(layers, stages);
}

class StrategyFaultFinder {
 public:
  StrategyFaultFinder(FunctionOp function, const Layout& layout, const Padding& padding)
      : function(function),
        layout(layout),
        padding(padding),
        stacks(stackDims(function)),
        stages(pipelineAxes(function, layout)),
        microbatches(static_cast<int64_t>(function.getMicrobatches())),
        interleave(static_cast<int64_t>(function.getProgram().getInterleave())) {}

  std::vector<StrategyFault> run() {
    if (microbatches > 1 && !microbatchDim(function, layout, padding)) reportBatch();
    if (!stages.empty()) {
      for (const StringAttr dim : stacks) {
        if (layout.splittingAxesOf(dim.getValue()) == stages) staged.insert(dim);
      }
      checkStacks();
      function.walk([&](Operation* op) { checkBesideStages(op); });
    } else if (interleave > 1) {
      faults.push_back({Kind::Interleave, function.getLoc(),
                        "there is no pipeline to interleave: no rule splits a stack's layers"});
    }
    return std::move(faults);
  }

 private:
  int64_t waysOf(Dimension dim) const { return layout.ways(layout.axesOf(dim.name.getValue())); }

  void reportBatch() {
    const Dims examples = exampleDims(function);
    if (examples.empty()) {
      faults.push_back({Kind::Microbatches, function.getLoc(),
                        "microbatches divide the dimension batch or outer_batch of the inputs, "
                        "and no input has either"});
      return;
    }
    const Dimension dim = examples.back();
    const int64_t size = padding.paddedSize(dim), ways = waysOf(dim);
    // The layout's own fault says it all.
    if (size % ways != 0 && size % microbatches == 0) return;
    const auto inputs = function.getOps<InputOp>();
    faults.push_back(
        {Kind::Microbatches,
         (*llvm::find_if(inputs, [](InputOp op) { return op.getExampleRank() > 0; })).getLoc(),
         formatv("the dimension {0} has size {1}, which is no multiple of {2} microbatches{3}",
                 dim.name.getValue(), size, microbatches,
                 ways == 1 ? "" : formatv(" times the {0} devices that split it", ways).str()),
         Extent{dim.name.str(), dim.size}, ways * microbatches});
  }

  void checkStacks() {
    const int64_t ways = layout.ways(stages);
    double work = 0;
    for (ScanOp scan : function.getOps<ScanOp>()) {
      const Axes own = stageAxesOf(scan, layout);
      if (scan.getAdjoint() || own != stages) continue;
      const Extent dim{scan.getDim().str(), scan.getDimension().size};
      work += static_cast<double>(ways * microbatches) * static_cast<double>(interleave);
      if (padding.paddedSize(scan.getDimension()) % ways != 0 ||
          dealsEvenly(dim.size, ways, interleave))
        continue;
      if (!faults.empty() && faults.back().dimension == dim) continue;
      faults.push_back(
          {Kind::Interleave, scan.getLoc(),
           formatv("the dimension {0} has size {1}, which is no multiple of {2} stages "
                   "times {3} interleaved chunks",
                   dim.name, dim.size, ways, interleave),
           dim, ways * interleave});
    }
    if (work <= kMaxPipelineWork || !faults.empty()) return;
    faults.push_back(
        {Kind::Microbatches, function.getLoc(),
         formatv("the pipeline's stacks times stages times chunks times microbatches come to "
                 "{0:F0}; the limit is {1}",
                 work, kMaxPipelineWork)});
  }

  /// The stages work on different microbatches, so nothing else can be split among them.
  void checkBesideStages(Operation* op) {
    Dims dims;
    if (auto scan = dyn_cast<ScanOp>(op)) dims.push_back(scan.getDimension());
    for (const Value value : llvm::concat<Value>(op->getResults(), op->getOperands())) {
      llvm::append_range(dims, dimsOf(value));
    }
    for (const Dimension dim : dims) {
      const StringRef name = dim.name.getValue();
      if (!staged.contains(name)) {
        if (!seen.insert(name).second) continue;
        const Axes axes = layout.splittingAxesOf(name);
        if (axes.empty() || (std::ranges::find_first_of(axes, stages) == axes.end() &&
                             !stacks.contains(dim.name))) {
          continue;
        }
        faults.push_back({Kind::StageAxis, op->getLoc(),
                          formatv("the pipeline runs over {0}, so {1} cannot be split over {2}",
                                  describe(stages), name, describe(axes)),
                          Extent{name.str(), dim.size}});
      } else if (interleave > 1 &&
                 isa<ReshapeOp, GatherOp, ShiftOp, SliceOp, PadOp, ConvolutionOp, MaxPoolOp,
                     AttentionOp, RoutedProductOp>(op) &&
                 seen.insert(name).second) {
        faults.push_back({Kind::Interleave, op->getLoc(),
                          formatv("this {0} needs {1} in order, but interleaving deals it out",
                                  op->getName().stripDialect(), name)});
      }
    }
  }

  std::string describe(const Axes& axes) const { return llvm::join(layout.namesOf(axes), "+"); }

  FunctionOp function;
  const Layout& layout;
  const Padding& padding;
  SetVector<StringAttr> stacks;
  Axes stages;
  int64_t microbatches, interleave;
  llvm::StringSet<> staged, seen;
  std::vector<StrategyFault> faults;
};

}  // namespace

std::vector<StrategyFault> findStrategyFaults(FunctionOp function, const Layout& layout,
                                              const Padding& padding) {
  if (function.getMicrobatches() == 1 && function.getProgram().getInterleave() == 1 &&
      pipelineAxes(function, layout).empty()) {
    return {};
  }
  return StrategyFaultFinder(function, layout, padding).run();
}

std::optional<Dimension> microbatchDim(FunctionOp function, const Layout& layout,
                                       const Padding& padding) {
  for (const Dimension dim : exampleDims(function)) {
    const int64_t ways = layout.ways(layout.axesOf(dim.name.getValue()));
    if (padding.paddedSize(dim) % (ways * function.getMicrobatches()) == 0) return dim;
  }
  return std::nullopt;
}

}  // namespace meshc
