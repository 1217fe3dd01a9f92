#include "passes/common/invariants.h"
#include "passes/passes.h"

namespace meshc {

#define GEN_PASS_DEF_HOISTINVARIANTS
#include "passes/passes.h.inc"

namespace {

struct HoistInvariantsPass : impl::HoistInvariantsBase<HoistInvariantsPass> {
  void runOnOperation() override { hoistInvariants(getOperation()); }
};

}  // namespace
}  // namespace meshc
