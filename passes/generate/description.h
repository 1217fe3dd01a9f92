#pragma once

#include <set>

#include "ir/named/ops.h"
#include "passes/generate/target.h"

namespace meshc {

/// The lists of the runtime's `Program`, whose entries the functions refer to by position.
class Description {
 public:
  using List = llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>;

  /// Adds `entry`, a C++ initializer, unless the list has it.
  size_t positionIn(llvm::StringRef list, const std::string& entry);
  size_t group(const Axes& axes) { return positionIn("groups", "Axes" + braced(axes)); }

  /// Gives the first of `count` new slots for `Collectives::mark`.
  int64_t addMarks(int64_t count) { return std::exchange(marks, marks + count); }
  /// Prints `describe(Program&)`.
  void print(mlir::ModuleOp module, const CodeTarget& target, CodeWriter& out) const;

  /// The functions that test specialized kernels at start-up.
  List selfChecks;

 private:
  std::map<llvm::StringRef, List> lists;
  int64_t marks = 0;
};

}  // namespace meshc
