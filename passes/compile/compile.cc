#include "passes/compile/compile.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "passes/passes.h"

using namespace mlir;

namespace meshc {
namespace {

void addCleanUp(OpPassManager& pm) {
  pm.addNestedPass<named::FunctionOp>(createCSEPass());
  // Every region is one block, so simplifying regions would only take time.
  pm.addNestedPass<named::FunctionOp>(createCanonicalizerPass(
      GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled)));
}

void addPhase(OpPassManager& pm, Phase phase, Checks checks) {
  switch (phase) {
    case Phase::Decode:
      pm.addPass(createDeriveDecoding());
      break;
    case Phase::Evaluate:
      pm.addPass(createReportOverflow());
      pm.addPass(createMaskPaddingRows());
      pm.addPass(createTotalMetrics());
      break;
    case Phase::Differentiate:
      pm.addPass(createExpandReductions());
      pm.addPass(createKeepRoutedRows());
      pm.addPass(createBatchScanInputs());
      pm.addPass(createDifferentiate());
      pm.addPass(createBatchScanSums());
      break;
    case Phase::Validate:
      pm.addPass(createShardState());
      pm.addPass(createPadDimensions());
      pm.addPass(createValidateLayout());
      pm.addPass(createPruneScans());
      addCleanUp(pm);
      pm.addPass(createSplitMicrobatches());
      pm.addPass(createInlineUpdate());
      pm.addPass(createSymbolDCEPass());
      break;
    case Phase::Partition:
      pm.addPass(createPlanRings());
      addCleanUp(pm);
      pm.addPass(createPartition());
      addCleanUp(pm);
      pm.addPass(createNestConcats());
      pm.addPass(createApplyPrecision());
      addCleanUp(pm);
      pm.addPass(createNarrowFrozenWeights());
      pm.addPass(createFuseBiases());
      addCleanUp(pm);
      break;
    case Phase::Recompute:
      pm.addPass(createHoistInvariants());
      pm.addNestedPass<named::FunctionOp>(createCSEPass());
      pm.addPass(createSaveActivations());
      addCleanUp(pm);
      pm.addPass(createMergeProducts());
      addCleanUp(pm);
      break;
    case Phase::Communicate:
      pm.addPass(createFormRings());
      pm.addPass(createDeferSums());
      pm.addPass(createMergeReductions());
      pm.addPass(createFormReduceScatter());
      pm.addPass(createFormPipeline());
      pm.addPass(createFormReduceScatter());
      pm.addPass(createSumInLastMicrobatch());
      pm.addPass(createDeferWeightGradients());
      pm.addPass(createGatherByLayer());
      pm.addPass(createSplitCollectives());
      pm.addPass(createPackCollectives());
      pm.addPass(createGatherAhead());
      pm.addPass(createBucketGradients());
      break;
    case Phase::Fuse:
      pm.addPass(createAccumulateScatters());
      pm.addPass(createChunkProducts());
      addCleanUp(pm);
      pm.addPass(createRotateScans());
      addCleanUp(pm);
      pm.addPass(createArrangeOperands());
      pm.addPass(createPackAttentionGradients());
      addCleanUp(pm);
      pm.addPass(createFuseEpilogues());
      pm.addPass(createSplitReductions());
      addCleanUp(pm);
      pm.addPass(createFuseLoops());
      pm.addPass(createMergeLoops());
      if (checks == Checks::Made) pm.addPass(createShareKernels());
      break;
    case Phase::Schedule:
      pm.addPass(createStartCollectives());
      pm.addPass(createOverlapCollectives());
      pm.addPass(createPlanArena());
      if (checks == Checks::Skipped) break;
      pm.addPass(createVerifyArena());
      pm.addPass(createVerifyCollectives());
      break;
    case Phase::Build:
    case Phase::Generate:
      break;
  }
}

/// Notes the function that a pass is running on.
struct FunctionTracker : PassInstrumentation {
  explicit FunctionTracker(named::FunctionOp& current) : current(current) {}
  void runBeforePass(Pass* /*pass*/, Operation* op) override {
    current = dyn_cast<named::FunctionOp>(op);
  }
  named::FunctionOp& current;
};

}  // namespace

std::optional<CompileError> compile(named::ProgramOp program, Phase first, Phase last,
                                    Checks checks) {
  named::FunctionOp current;
  std::optional<CompileError> error;
  const ScopedDiagnosticHandler keepFirst(program.getContext(), [&](Diagnostic& diagnostic) {
    if (!error) error = {std::move(diagnostic), current};
  });
  PassManager pm(program->getName(), PassManager::Nesting::Implicit);
  pm.addInstrumentation(std::make_unique<FunctionTracker>(current));
  pm.enableVerifier(checks == Checks::Made);
  for (int phase = static_cast<int>(first); phase <= static_cast<int>(last); ++phase) {
    addPhase(pm, static_cast<Phase>(phase), checks);
  }
  return failed(pm.run(program)) ? std::move(error) : std::nullopt;
}

}  // namespace meshc
