#pragma once

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"
#include "mlir/Pass/Pass.h"

namespace meshc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/passes.h.inc"

}  // namespace meshc
