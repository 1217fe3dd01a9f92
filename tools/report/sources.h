#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "mlir/IR/Operation.h"

namespace meshc {

/// `text`, cut to what a page can show.
std::string clipped(llvm::StringRef text);
/// The scheduled op's label in a trace, clipped. Empty if it has none.
std::string shownLabelOf(mlir::Operation* op);

/// The lines of the model that a page quotes, each once.
class SourceLines {
 public:
  /// The place in `all()` of the model's own line behind `location`.
  size_t indexOf(mlir::Location location);
  const nlohmann::json& all() const { return lines; }

 private:
  std::map<std::pair<std::string, int64_t>, size_t> indices;
  nlohmann::json lines = nlohmann::json::array();
};

}  // namespace meshc
