#include "tools/report/sources.h"

#include "ir/spmd/pipeline.h"
#include "passes/generate/labels.h"
#include "passes/generate/text.h"
#include "tools/base/diagnostics.h"

namespace meshc {

std::string clipped(llvm::StringRef text) {
  constexpr size_t kMaxBytes = 240;
  return text.size() <= kMaxBytes ? text.str() : text.take_front(kMaxBytes).str() + "...";
}

std::string shownLabelOf(mlir::Operation* op) {
  return op->getNumResults() > 0 && !llvm::isa<spmd::PipelineOp>(op)
             ? clipped(labelOf(op, mlir::SymbolTable(named::programAround(op))))
             : "";
}

size_t SourceLines::indexOf(mlir::Location location) {
  const auto stack = callStack(location);
  const std::string file = stack.empty() ? "" : stack.back().getFilename().str();
  const int64_t line = stack.empty() ? 0 : stack.back().getLine();
  const auto [known, isNew] = indices.try_emplace({file, line}, lines.size());
  if (isNew) {
    const std::string text = at(file, line, 0, {}).excerpt;
    lines.push_back(
        {{"file", file}, {"line", line}, {"text", clipped(llvm::StringRef(text).trim())}});
  }
  return known->second;
}

}  // namespace meshc
