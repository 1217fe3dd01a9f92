#include "passes/pipeline.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "passes/passes.h"

using namespace mlir;

namespace meshc {
namespace {

void addCleanUp(OpPassManager& pm) {
  pm.addNestedPass<named::ProgramOp>(createCSEPass());
  pm.addNestedPass<named::ProgramOp>(createCanonicalizerPass());
}

void addPhase(OpPassManager& pm, Phase phase, Checks checks) {
  switch (phase) {
    case Phase::Differentiate:
      pm.addPass(createMaskPaddingRows());
      pm.addPass(createTotalMetrics());
      pm.addPass(createExpandReductions());
      pm.addPass(createDifferentiate());
      break;
    case Phase::Validate:
      pm.addPass(createShardState());
      pm.addPass(createPadDimensions());
      pm.addPass(createValidateLayout());
      pm.addPass(createPruneScans());
      addCleanUp(pm);
      pm.addPass(createSplitMicrobatches());
      break;
    case Phase::Partition:
      addCleanUp(pm);
      pm.addPass(createPartition());
      addCleanUp(pm);
      pm.addPass(createNestConcats());
      pm.addPass(createApplyPrecision());
      addCleanUp(pm);
      break;
    case Phase::Recompute:
      pm.addPass(createHoistInvariants());
      pm.addNestedPass<named::ProgramOp>(createCSEPass());
      pm.addPass(createSaveActivations());
      addCleanUp(pm);
      break;
    case Phase::Communicate:
      pm.addPass(createDeferSums());
      pm.addPass(createMergeReductions());
      pm.addPass(createFormReduceScatter());
      pm.addPass(createFormPipeline());
      pm.addPass(createFormReduceScatter());
      pm.addPass(createPackCollectives());
      pm.addPass(createGatherAhead());
      pm.addPass(createBucketGradients());
      break;
    case Phase::Fuse:
      pm.addPass(createWidenLibraryCalls());
      pm.addPass(createAccumulateScatters());
      pm.addPass(createSplitReductions());
      addCleanUp(pm);
      pm.addPass(createArrangeOperands());
      pm.addPass(createPackAttentionGradients());
      pm.addPass(createFuseEpilogues());
      addCleanUp(pm);
      pm.addPass(createFuseLoops());
      pm.addPass(createMergeLoops());
      pm.addPass(createShareKernels());
      break;
    case Phase::Schedule:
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

}  // namespace

LogicalResult runPhases(ModuleOp module, Phase first, Phase last, Checks checks) {
  PassManager pm(module->getName(), PassManager::Nesting::Implicit);
  pm.enableVerifier(checks == Checks::Made);
  for (int phase = static_cast<int>(first); phase <= static_cast<int>(last); ++phase) {
    addPhase(pm, static_cast<Phase>(phase), checks);
  }
  return pm.run(module);
}

}  // namespace meshc
