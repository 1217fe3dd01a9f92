// Checks a model against a mesh and layout, without compiling it.
#pragma once

#include "meshc/check.h"
#include "passes/validate/layout_faults.h"
#include "tools/load/model_source.h"

namespace meshc {

/// A diagnostic, with what a fix needs to know about it.
struct Finding {
  Diagnostic diagnostic;
  std::optional<Misfit> misfit;
  /// Of a rule that matches nothing or cannot work, and what was probably meant.
  std::optional<Rule> rule, correction;
  /// A mesh dimension that splits nothing.
  std::string idle;
  /// The misfit is of the evaluation's batch alone.
  bool ofEvaluation = false;
  /// Changes that may cure it, where no layout rule or mesh is at fault.
  std::vector<Fix> remedies;

  bool isError() const { return diagnostic.severity == Diagnostic::Severity::error; }
};

struct Validation {
  ModelSource* source = nullptr;
  /// Null if a fault came first. It is the source's own, and must not change.
  mlir::ModuleOp module;
  Layout layout;
  /// The dimensions of the program's tensors, at their true sizes.
  Extents dimensions;
  std::vector<std::string> padded;
  /// The model's own rules that match nothing here, but are no mistake and so give no warning.
  Rules dormantRules;
  /// Errors first.
  std::vector<Finding> findings;

  bool ok() const { return llvm::none_of(findings, std::mem_fn(&Finding::isError)); }
  bool hasDimension(llvm::StringRef name) const;
  bool matches(const Rule& rule) const;
  /// Writes the mesh, the layout and the padding into a copy of the program.
  void applyTo(mlir::ModuleOp copy) const;
  /// A copy of `module` that has them.
  mlir::OwningOpRef<mlir::ModuleOp> laidOut() const;
};

Validation validate(ModelSource& source, const Options& options);

}  // namespace meshc
