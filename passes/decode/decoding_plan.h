// How the values of a model are computed for a few new tokens, and what must be kept of earlier
// ones. The plan works backwards from the logits, and so leaves out all that they do not read.
#pragma once

#include <map>

#include "passes/decode/dependence.h"

namespace meshc {

/// A form in which a value is needed.
struct Demand {
  mlir::Value value;
  /// Along this it is needed only at the new tokens' positions. Null if it is needed whole.
  mlir::StringAttr position;
  /// Along this it is needed only as far as an attention can see. May be null.
  mlir::StringAttr keys;
  /// The names that the examples' dimensions have here. Null if it is the same for all rows.
  named::NamedType rows;

  using Key = std::tuple<mlir::Value, mlir::Attribute, mlir::Attribute, mlir::Type>;
  Key key() const { return {value, position, keys, rows}; }
};

/// What one op keeps of each position of a sequence.
struct Cache {
  /// The value that reads it, and where it is written.
  mlir::Value site;
  Sequence sequence;
  /// An attention's keys and values, or one tensor.
  llvm::SmallVector<Demand, 2> contents;
  /// Null unless it serves one.
  named::AttentionOp attention;
  /// How many positions before a token's own are read, in all layers or in each. Empty if all are.
  llvm::SmallVector<int64_t, 1> reach;
  /// An encoder's own are read only by the call that writes them.
  bool isScratch = false;

  /// If it keeps what a recurrence hands to the next position, how that position takes it.
  Demand carried;

  /// What an entry is read back as.
  const Demand& form() const { return carried.value ? carried : contents.front(); }
  /// The positions that it may keep.
  int64_t length() const;

  // `declareCaches` sets these.
  llvm::SmallVector<named::NamedType, 2> types;
  llvm::SmallVector<named::VariableOp, 2> variables;
  named::Dimension entries;
  /// The size of its ring, or of each layer's if those lie one after another along `entries`.
  llvm::SmallVector<int64_t, 1> rings;
};

struct Step {
  enum class Kind : uint8_t {
    ids,        ///< The new tokens.
    mask,       ///< 1 where they are no padding.
    positions,  ///< An iota.
    clone,      ///< The op, on `inputs`.
    pick,       ///< The new positions of the whole value.
    recall,     ///< Entries of the cache, `offset` positions back or else all along `dim`.
    attend,     ///< To the cache. `inputs` are q, mask, bias, first and last key; some are null.
    carried,    ///< `inputs` are the first value and the next.
    slice,      ///< Of a stack.
    result,     ///< Of a scan, which carries the input.
    stacked,    ///< By a scan, whose body gives the input.
    same,       ///< As the input: what enters or leaves a recurrence at the new positions.
    resumed     ///< What a recurrence carries: the input at first, and then the cache's last entry.
  };
  Demand demand;
  Kind kind;
  llvm::SmallVector<Demand, 2> inputs;
  Cache* cache = nullptr;
  mlir::StringAttr dim;
  int64_t offset = 0;
};

/// What the functions of one model have in common.
struct DecodedModel {
  explicit DecodedModel(named::GenerateOp generate);

  Sequence prompted() { return generate.getSource() ? Sequence::source : Sequence::generated; }

  named::GenerateOp generate;
  Dependences dependences;
  named::NamedType rows;
  /// By site and by what they hold, in the order in which they were first needed.
  llvm::MapVector<std::pair<mlir::Value, Demand::Key>, std::unique_ptr<Cache>> caches;
  /// Whether the source's padding matters, and so must be computed too.
  bool readsPadding = false;
  /// Whether a position needs the one before it finished, as a recurrence does.
  bool isSequential = false;
};

/// Of a function whose new tokens belong to `sequence`.
class DecodingPlan {
 public:
  DecodingPlan(DecodedModel& model, Sequence sequence) : sequence(sequence), model(model) {}

  /// Both report the first op that cannot be decoded.
  mlir::LogicalResult require(const Demand& demand);
  /// Writes all that other functions have needed of its sequence.
  mlir::LogicalResult fillCaches();

  const Step& stepOf(const Demand& demand) const { return steps.at(demand.key()); }
  llvm::ArrayRef<Demand> demandsOn(mlir::Value value) const;
  llvm::ArrayRef<Cache*> writtenAt(mlir::Value value) const;
  bool hasWorkIn(named::ScanOp scan) const { return scans.contains(scan); }

  const Sequence sequence;

 private:
  mlir::FailureOr<Step> planStep(const Demand& demand);
  mlir::FailureOr<Step> planArgument(const Demand& demand, mlir::BlockArgument argument);
  mlir::FailureOr<Step> planResult(const Demand& demand, named::ScanOp scan);
  mlir::FailureOr<Step> planOp(const Demand& demand, mlir::Operation* op);
  mlir::FailureOr<Step> planReshape(const Demand& demand, named::ReshapeOp op);
  mlir::FailureOr<Step> planAttention(const Demand& demand, named::AttentionOp op);
  mlir::FailureOr<Step> planAcrossPositions(const Demand& demand, mlir::Operation* op);
  /// `value` in the form of `like`, as far as that applies.
  Demand demandOn(mlir::Value value, const Demand& like) const;
  mlir::LogicalResult checkLooksBack(const Demand& demand, mlir::Operation* reader) const;
  Cache& cacheAt(mlir::Value site, Sequence of, llvm::ArrayRef<Demand> contents);
  void write(Cache& cache);
  void noteWorkAt(mlir::Value value);
  mlir::LogicalResult drain();

  DecodedModel& model;
  llvm::DenseMap<Demand::Key, Step> steps;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Demand, 1>> demands;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Cache*, 1>> writes;
  llvm::DenseSet<mlir::Operation*> scans;
  llvm::SmallVector<Demand> pending;
};

/// Whether the mask of an attention to the source hides all of its padding, and whether nothing
/// else.
struct PaddingMask {
  PaddingMask(named::GenerateOp generate, named::AttentionOp attention);
  bool hidesPadding = false, showsTokens = false;
};

}  // namespace meshc
