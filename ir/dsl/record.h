// Runs a model's C++ to get its global program.
#pragma once

#include <array>
#include <map>
#include <stdexcept>

#include "meshc/model.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace meshc {

/// The functions that can be made of a model. Only `step` has dropout.
enum class ModelFunction : uint8_t { step, evaluate, predict, generate };
inline constexpr std::array<llvm::StringLiteral, 4> kFunctionNames{"step", "evaluate", "predict",
                                                                   "generate"};

/// The options `--lora...`. Without adapters the rank is 0.
struct LoraSettings {
  int64_t rank = 0;
  double alpha = 0, dropout = 0;
  std::vector<std::string> targets;
};

/// A factor for the parameters whose names match a shell pattern.
struct ScaleByName {
  std::string pattern;
  double factor;
};

/// What the user says about a model from outside it.
struct Settings {
  /// The texts given to `--set`.
  std::map<std::string, std::string> overrides;
  std::string overridesOrigin;
  /// The config's keys, each with its value as JSON.
  std::map<std::string, std::string> config;
  std::string configPath;
  std::vector<Feature> features;
  ModelFunction function = ModelFunction::step;
  /// Small gradients would vanish in f16.
  bool scalesLoss = false;
  bool packs = false;
  std::string optimizer;
  /// The patterns of `--freeze`.
  std::vector<std::string> frozen;
  std::vector<ScaleByName> rateScales, decayScales;
  LoraSettings lora;
  int64_t beams = 1;
  /// The schema's, by the features' names.
  std::map<std::string, std::vector<std::string>> tags;
};

/// A mistake in the model or its settings.
struct ModelError : std::runtime_error {
  ModelError(const std::string& message, mlir::Location location, bool isUsage = false)
      : std::runtime_error(message), location(location), isUsage(isUsage) {}
  mlir::Location location;
  /// Whether the fault is the command line's.
  bool isUsage;
};

/// The newest definition in this process; each links to the one before.
const ModelDefinition* lastDefinedModel();

/// A program with that one function. It holds the model's own mesh, and the module its own rules.
/// Throws ModelError.
mlir::OwningOpRef<mlir::ModuleOp> recordModel(mlir::MLIRContext& context,
                                              const ModelDefinition& definition,
                                              const Settings& settings);

}  // namespace meshc
