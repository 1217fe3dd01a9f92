// Builds what a plan asks for, in the order of the model's ops.
#pragma once

#include "passes/decode/new_tokens.h"

namespace meshc {

class StepBuilder {
 public:
  StepBuilder(named::Builder& b, DecodedModel& model, const DecodingPlan& plan,
              const NewTokens& tokens);

  /// Its dimensions are the rows, the new tokens if it has a position, and then its others.
  named::Expr operator[](const Demand& demand);

 private:
  /// A cache's tensors as this layer has them, and the tokens of their writes.
  struct OpenCache {
    llvm::SmallVector<mlir::Value, 2> tensors, written;
    mlir::Value ringStart, ringSize;
  };

  void build(mlir::Block& block);
  void build(named::ScanOp original);
  void buildRecurrence(named::ScanOp original);
  void buildAllOf(mlir::Value value);
  mlir::Value build(const Step& step);
  mlir::Value clone(const Step& step);
  mlir::Value recall(const Step& step);
  mlir::Value attend(const Step& step);

  OpenCache open(Cache& cache);
  void write(Cache& cache, OpenCache& opened);
  void placeRing(const Cache& cache, OpenCache& opened);
  named::Expr lastKnown(Sequence sequence, int64_t length);
  named::Builder outside();

  named::Dims dimsFor(const Demand& demand, named::DimsRef dims) const;
  named::Dims dimsFor(const Demand& demand) const {
    return dimsFor(demand, named::dimsOf(demand.value));
  }
  /// Caches and inputs have the rows under the examples' own names.
  named::Expr toOwnRows(const Demand& demand);
  named::Expr fromOwnRows(mlir::Value value, const Demand& demand);

  named::Builder& b;
  DecodedModel& model;
  const DecodingPlan& plan;
  const NewTokens& tokens;
  /// Those that are being built, from the outermost inwards.
  llvm::SmallVector<named::ScanOp> scans;
  llvm::DenseMap<Demand::Key, mlir::Value> built;
  llvm::DenseMap<Cache*, OpenCache> caches;
};

}  // namespace meshc
