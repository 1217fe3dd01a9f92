#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The axes that ZeRO shards each parameter over, ascending, by its symbol. A parameter that stays
/// whole has no entry.
///
/// Those that split the inputs always count, as gradients are summed over them anyway. So does
/// any other that replicates the parameter, except a pipeline's, if that saves more than it costs.
llvm::DenseMap<llvm::StringRef, Axes> chooseShardAxes(named::ProgramOp program,
                                                      const Layout& layout);

}  // namespace meshc
