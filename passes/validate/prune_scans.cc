#include "passes/common/dead_values.h"
#include "passes/passes.h"

namespace meshc {

#define GEN_PASS_DEF_PRUNESCANS
#include "passes/passes.h.inc"

namespace {

struct PruneScansPass : impl::PruneScansBase<PruneScansPass> {
  void runOnOperation() override { eraseDeadValues(getOperation()); }
};

}  // namespace
}  // namespace meshc
