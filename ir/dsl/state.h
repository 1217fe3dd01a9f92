#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

/// The states that the layers of `stack` assign.
llvm::SmallVector<Recorder::State*> statesAssignedIn(Recorder& r, named::ScanOp stack);

}  // namespace meshc
