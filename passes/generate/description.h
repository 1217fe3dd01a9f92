#pragma once

#include <set>

#include "ir/named/ops.h"
#include "passes/generate/target.h"

namespace meshc {

/// The tables of the runtime's `Program`, which the step refers to by position.
class Description {
 public:
  size_t group(const Axes& axes);
  size_t product(named::EinsumOp op);
  size_t attention(named::AttentionOp op);
  size_t attention(named::AttentionGradientOp op);

  /// Prints `Program describe()`.
  void print(mlir::ModuleOp module, const CodeTarget& target, CodeWriter& out) const;

 private:
  using Table = llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>;
  static size_t add(Table& table, const std::string& entry);

  Table groups, products, attentions;
};

}  // namespace meshc
