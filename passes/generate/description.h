#pragma once

#include <set>

#include "ir/named/ops.h"
#include "passes/generate/target.h"

namespace meshc {

/// `step`, `evaluate`, or in a module that has no step, `predict`.
llvm::StringRef functionName(named::ProgramOp function);

/// The tables of the runtime's `Program`, which the step refers to by position.
class Description {
 public:
  size_t group(const Axes& axes);
  size_t product(named::EinsumOp op);
  /// A position in `attentions`, and the template arguments of a GPU's kernels for it.
  struct AttentionCall {
    size_t shape;
    std::string kind;
  };
  AttentionCall attention(named::AttentionOp op);
  AttentionCall attention(named::AttentionGradientOp op);
  AttentionCall attention(named::PackedAttentionGradientOp op);
  llvm::ArrayRef<std::string> kindsOfAttention() const { return attentionKinds.getArrayRef(); }

  /// Prints `describe(Program&)`.
  void print(mlir::ModuleOp module, const CodeTarget& target, CodeWriter& out) const;

 private:
  using Table = llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>;
  static size_t add(Table& table, const std::string& entry);
  AttentionCall addAttention(const std::string& shape, const std::string& kind);

  Table groups, products, attentions, attentionKinds;
};

}  // namespace meshc
