// Says in plain words what Mesh TensorFlow's messages mean.
#pragma once

#include "ir/layout/layout.h"
#include "mlir/IR/Value.h"
#include "tools/driver/diagnostics.h"

namespace meshc {

/// Where values came from, each fit to follow "from".
struct Origins {
  std::string mesh, rules;
  /// Of the dimensions that `dimensions` does not list.
  std::string sizes;
  std::map<std::pair<std::string, int64_t>, std::string> dimensions;
};

Diagnostic explain(const Misfit& misfit, const Layout& layout, const Origins& origins);

/// As in "the parameter 'w'".
std::string describeTensor(mlir::Value value);

}  // namespace meshc
