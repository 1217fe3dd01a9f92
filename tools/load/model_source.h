#pragma once

#include <memory>

#include "ir/dsl/record.h"
#include "passes/compile/compile.h"
#include "tools/base/files.h"
#include "tools/options/options.h"

namespace meshc {

/// A model's code: linked into this process, or compiled from the user's file. Throws Failure.
class ModelSource {
 public:
  explicit ModelSource(const std::string& model);

  static bool isLinkedIn(const std::string& name);
  /// The user's source and the headers that it includes, or a folder's config.
  const std::vector<std::string>& sourceFiles() const { return files; }

  /// A program with one function, as the model builds it. It is kept, and must not change.
  mlir::ModuleOp recorded(const Options& options, ModelFunction function) {
    return kept(options, function, Phase::Build);
  }
  /// The same for the function that `--for` asks for, after `phase`. That is no later than
  /// `Differentiate`, from which every layout starts.
  mlir::ModuleOp main(const Options& options, Phase phase);
  /// `options`, with the batch of `function` set to `--eval-batch`, which must be given.
  Options withEvalBatch(const Options& options, ModelFunction function);

 private:
  mlir::ModuleOp kept(const Options& options, ModelFunction function, Phase phase);
  mlir::OwningOpRef<mlir::ModuleOp> record(const Options& options, ModelFunction function);
  mlir::OwningOpRef<mlir::ModuleOp> recordInChild(const Settings& settings);

  mlir::MLIRContext context;
  std::string path;
  /// Of a model that is a folder.
  std::string ownConfig;
  std::vector<std::string> files;
  const ModelDefinition* linked;
  std::unique_ptr<ScratchFolder> scratch;
  std::map<Arguments, mlir::OwningOpRef<mlir::ModuleOp>> programs;
};

/// The capabilities of what `--target` names.
named::TargetAttr capabilitiesOf(const std::string& target, mlir::MLIRContext* context);

/// The function with which the executable runs the model without training it.
ModelFunction inferenceFor(const Options& options);

/// Sets the last of the examples' dimensions, so that they come to `rows` in all.
Options withRows(const Options& options, named::DimsRef examples, int64_t rows);

/// Compiles each file once.
class ModelSources {
 public:
  ModelSource& get(const std::string& model) {
    return sources.try_emplace(model, model).first->second;
  }

 private:
  std::map<std::string, ModelSource> sources;
};

}  // namespace meshc
