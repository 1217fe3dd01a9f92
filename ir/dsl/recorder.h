// The state behind the language's functions while a model runs.
#pragma once

#include "ir/dsl/record.h"
#include "ir/named/ops.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace meshc {

inline constexpr int64_t kMaxDimensionSize = INT32_MAX;
/// Files hold a tensor for each layer, and for each item.
inline constexpr int64_t kMaxLayers = 4096;

/// What the language calls the op of an open block.
llvm::StringRef wordForBlock(mlir::Operation* op);

/// `dictionary`, which may be null, with `value` under `key`.
inline mlir::DictionaryAttr withEntry(mlir::DictionaryAttr dictionary, llvm::StringRef key,
                                      mlir::Attribute value) {
  mlir::NamedAttrList entries(dictionary);
  entries.set(key, value);
  return entries.getDictionary(value.getContext());
}

class Recorder {
 public:
  Recorder(mlir::MLIRContext& context, const ModelDefinition& definition, const Settings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  mlir::OwningOpRef<mlir::ModuleOp> run();

  /// The running model's recorder.
  static Recorder& current();
  /// The same, with further ops and errors placed at `where`.
  static Recorder& at(Where where);

  template <class... Arguments>
  [[noreturn]] void fail(const char* format, Arguments&&... arguments) {
    throw ModelError(llvm::formatv(format, std::forward<Arguments>(arguments)...).str(),
                     b.getLoc());
  }

  // From the language's types to the dialect's, with every check that needs no other argument.
  named::Expr value(Tensor tensor);
  named::Expr value(Tensor tensor, DType dtype, llvm::StringRef what);
  /// A number becomes a scalar of type `element`.
  named::Expr value(const Operand& operand, mlir::Type element);
  named::Dimension dimension(const Dim& dim);
  named::Dims dimensions(const Shape& shape);
  mlir::Type type(DType dtype);
  /// `dim`, which `x` must have.
  named::Dimension dimensionOf(mlir::Value x, const Dim& dim);

  /// Fails if one name has two sizes.
  void checkMeeting(named::DimsRef first, named::DimsRef second);
  void checkLimits(named::DimsRef dims);

  Tensor wrap(mlir::Value value);
  static std::string describe(named::DimsRef dims) { return describeShape(named::toExtents(dims)); }
  static llvm::StringRef describe(mlir::Type element);

  /// The open stack and scans, and any custom gradient, from the innermost outwards.
  llvm::SmallVector<mlir::Operation*> openBlocks() const;
  /// Fails if one is open. `subject` is as in "minimize is called".
  void requireOutside(const std::string& subject, llvm::StringRef remedy);
  /// Builds in front of them all.
  named::Builder outsideStack();
  /// Builds beside the program, where declarations go.
  named::Builder metadata();
  /// Adds a variable to the program, and gives the function's read of it, in front of `reader`'s
  /// place.
  named::ReadOp declare(named::Builder& reader, const std::string& name, named::NamedType type,
                        named::VariableKind kind);
  /// It is stacked if a stack is open. `items` has at most one dimension.
  named::ReadOp declareParameter(const std::string& name, const Shape& items,
                                 const std::vector<Shape>& axes, Initializer initializer,
                                 named::VariableKind kind = named::VariableKind::frozen);
  /// What the open stack's layer, or else the function, has of a parameter.
  Tensor partOf(named::ReadOp read);
  /// Whether dropout applies here.
  bool drops() const { return settings.function == ModelFunction::step && !usesInitialWeights; }
  /// Whether the function is one of a training executable.
  bool servesTraining() const { return settings.function <= ModelFunction::evaluate; }
  /// The key of the random numbers of this step, layer and position.
  named::Expr randomKey();

  const ModelDefinition& definition;
  const Settings& settings;
  named::Builder b;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  named::ProgramOp program;
  named::FunctionOp function;
  std::optional<mlir::SymbolTable> symbols;
  named::ScanOp stack;
  mlir::Value loss;
  llvm::SmallVector<mlir::Location> callers;
  llvm::StringSet<> inputNames, variableNames, savedKeys;
  /// The values of dimensions that have no config key, by name.
  std::map<std::string, std::string> keylessDims;
  llvm::StringSet<> settingNames;
  struct Parameter {
    named::VariableOp variable;
    named::ReadOp read;
    Shape items;
    std::vector<Shape> axes;
  };
  std::vector<Parameter> parameters;
  struct State {
    named::VariableOp variable;
    named::ReadOp read;
    /// What the model has of it, and its next value if the function gives it one.
    mlir::Value part, next;
    bool isAssigned = false;
  };
  std::vector<State> states;
  /// Declared within `with_initial_weights`.
  struct Copy {
    named::ReadOp read, original;
  };
  std::vector<Copy> copies;
  bool usesInitialWeights = false;
  std::vector<std::string> newHeads, loraTargets;
  int64_t randomStreams = 0, stacks = 0;
  struct Metric {
    /// Each a sum and a count, which is null if there is none.
    llvm::SmallVector<std::pair<mlir::Value, mlir::Value>, 1> terms;
    Better better = Better::unknown;
  };
  llvm::MapVector<mlir::StringAttr, Metric> metrics;
  std::vector<std::pair<std::string, mlir::Value>> predictions;
  struct Generated {
    mlir::Value tokens, logits, source;
    int64_t start = 0;
    /// Of the call of `generate`.
    std::optional<mlir::Location> location;
  };
  std::optional<Generated> generated;
  bool readsFeatures = false, readsConfig = false, readsPositions = false;

 private:
  mlir::Location locate(Where where);
  void recordUpdate();
  void recordMetrics();
  void recordPredictions();
  void recordGeneration();
  void keepOtherConfigKeys();
  void finishSettings();
};

}  // namespace meshc
