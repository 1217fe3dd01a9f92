#pragma once

#include <memory>

#include "ir/dsl/record.h"
#include "tools/base/files.h"
#include "tools/options/options.h"

namespace meshc {

/// A model's code: linked into this process, or compiled from the user's file. Throws Failure.
class ModelSource {
 public:
  explicit ModelSource(const std::string& model);

  static bool isLinkedIn(const std::string& name);
  /// The user's source and the headers that it includes.
  const std::vector<std::string>& sourceFiles() const { return files; }

  /// The program as the model builds it.
  mlir::OwningOpRef<mlir::ModuleOp> record(const Options& options, bool evaluates = false);
  /// The same with its gradients. It is kept, as every layout starts from it.
  mlir::ModuleOp differentiated(const Options& options) { return kept(options, false); }
  /// The evaluation as the model builds it, which is kept too.
  mlir::ModuleOp evaluation(const Options& options) { return kept(options, true); }

 private:
  mlir::ModuleOp kept(const Options& options, bool evaluates);
  mlir::OwningOpRef<mlir::ModuleOp> recordInChild(const Settings& settings, Optimizer optimizer);

  mlir::MLIRContext context;
  std::string path;
  std::vector<std::string> files;
  const ModelDefinition* linked;
  std::unique_ptr<ScratchFolder> scratch;
  std::map<Arguments, mlir::OwningOpRef<mlir::ModuleOp>> programs;
};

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
