#pragma once

#include "ir/named/local_builder.h"

namespace meshc::named {

/// Takes this device's slice `x` of a tensor of shape `from` to its slice of the same entries under
/// shape `to`, whatever the layouts of the two.
mlir::Value buildLocalReshape(LocalBuilder& b, mlir::Value x, DimsRef from, DimsRef to);

}  // namespace meshc::named
