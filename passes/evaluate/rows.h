// Which dimensions of an evaluation's tensors hold the rows of the batch.
#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/IntEqClasses.h"

namespace meshc {

/// On a reshape, in a batch of one row: the result's dimensions that a larger batch makes larger.
inline constexpr llvm::StringLiteral kGrowingDims = "growing_dims";
/// On a reduction: the reduced dimensions that a larger batch makes larger, each with its entries
/// for one row, or 0 if it has no fixed number of them.
inline constexpr llvm::StringLiteral kEntriesPerRow = "entries_per_row";
/// On a constant, in a model whose batch is fixed: it would divide by a multiple of the batch.
inline constexpr llvm::StringLiteral kMayBeBatchSize = "may_be_batch_size";
/// On a statistic: it is computed from pairs of rows.
inline constexpr llvm::StringLiteral kReadsPairs = "reads_pairs";

/// How one tensor holds the rows. Row-major along `span`, each `stride` entries belong to the next
/// row, and after the last row comes the first again.
struct Rows {
  named::Dims span;
  int64_t stride;
  /// Those of `span` that the tensor has. Without some, each entry stands for a group of rows.
  named::Dims dims;
};

/// Follows the rows from the inputs through the ops that the outputs depend on. Dimensions that
/// meet in an op hold the same thing, so a name may mean rows in one place and not in another.
class RowAnalysis {
 public:
  explicit RowAnalysis(named::FunctionOp function);

  /// In program order, the ops that an output depends on.
  llvm::ArrayRef<mlir::Operation*> ops() const { return live; }
  /// A tensor of scores between rows holds them twice.
  llvm::SmallVector<Rows, 1> rowsOf(mlir::Value value) const;
  /// Whether the rows come round more than once, as in a time-major flattening.
  bool isPeriodic(const Rows& rows) const;
  /// The dimensions along which `op` reads several rows for one entry, or moves rows.
  named::Dims crossedBy(mlir::Operation* op) const;
  /// Whether `op` reads rows or loses track of them, and its result has none.
  bool isStatistic(mlir::Operation* op) const;

  int64_t batch() const { return size; }
  /// The first op whose results cannot be kept from depending on the padding of a short batch.
  mlir::Operation* needsFullBatches() const;
  /// What rows read of their whole batch, such as its mean, and all that this is computed from.
  llvm::DenseSet<mlir::Value> sharedWithRows() const;
  /// The tensors that hold the rows twice, and all that is computed from them.
  llvm::DenseSet<mlir::Value> fromPairs() const;
  /// Whether a row's results depend on its place in the batch, or on the other rows there.
  bool couplesRows() const;

 private:
  /// Rows, with the class of each dimension of the span.
  struct Placement {
    Rows rows;
    llvm::SmallVector<unsigned, 2> classes;
  };

  unsigned classOf(mlir::Value value, mlir::StringAttr dim) const;
  void joinMeetingDims(mlir::Operation* op);
  bool joinSourcelessDims();
  void placeCountedDims(mlir::Operation* op);
  llvm::SmallVector<Placement, 1> placementsOf(mlir::Value value) const;
  bool add(const Placement& placement);
  bool follow(named::ReshapeOp op);
  bool hasRows(mlir::Value value) const { return !placementsOf(value).empty(); }
  bool canExcludePadding(mlir::Operation* op) const;

  int64_t size;
  llvm::SmallVector<mlir::Operation*> live;
  llvm::SmallVector<mlir::Value> values;
  /// Each value's dimensions are numbered from here.
  llvm::DenseMap<mlir::Value, unsigned> firstDim;
  llvm::IntEqClasses classes;
  std::vector<Placement> placements;
  llvm::DenseMap<unsigned, llvm::SmallVector<unsigned, 1>> placementsByClass;
  llvm::DenseSet<mlir::Value> fromExamples;
  /// Parameters with an entry for each place in the batch, and what is computed from them alone.
  llvm::DenseSet<mlir::Value> byPlace;
  /// Ops after which the rows cannot be told apart.
  llvm::DenseSet<mlir::Operation*> scrambling;
};

}  // namespace meshc
