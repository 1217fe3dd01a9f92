// Plain words for Mesh TensorFlow's messages, and for tensors.
#pragma once

#include "ir/layout/layout.h"
#include "mlir/IR/Value.h"
#include "passes/schedule/arena.h"
#include "tools/base/diagnostics.h"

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
/// What it holds, its shape on a device, and its line.
std::string describeBuffer(const PlacedBuffer& buffer);

}  // namespace meshc
