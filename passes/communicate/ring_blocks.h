// The blocks of scores that a device of a ring computes, and how their operands are cut out.
#pragma once

#include "passes/common/mirrored_order.h"

namespace meshc {

/// Some consecutive entries of a device's share of a sequence.
class ShareRun {
 public:
  ShareRun(int64_t share, int64_t start, int64_t size) : share(share), start(start), size(size) {}
  /// The early half of a mirrored share where `isEarly`, and else the late half. An early half that
  /// is shorter is followed by one empty entry.
  ShareRun(const MirroredOrder& order, mlir::Value isEarly)
      : share(order.share), start(order.early), size(order.late), isEarly(isEarly) {}

  int64_t getSize() const { return size; }
  /// The run's part of `x` along `dim`, with zeros for an empty entry; `x` if it lacks `dim`.
  named::Expr take(named::Expr x, mlir::StringAttr dim) const;
  /// The same from device `owner`'s share of an `x` that holds all shares.
  named::Expr takeFrom(named::Expr x, mlir::StringAttr dim, named::Expr owner) const;
  /// A whole share in f32, with `part` at the run's place and zeros elsewhere.
  named::Expr put(named::Expr part, mlir::StringAttr dim) const;
  /// Along a whole share, whether each entry is in the run.
  named::Expr contains(named::Builder& b, mlir::StringAttr dim) const;
  /// Along the run, whether each entry is not empty. Null if none can be.
  mlir::Value filled(named::Builder& b, mlir::StringAttr dim) const;

 private:
  named::Expr begin(named::Builder& b) const;
  named::Expr end(named::Builder& b) const;
  /// Along the run, each entry's index in the share.
  named::Expr indices(named::Builder& b, mlir::StringAttr dim) const;

  int64_t share, start, size;
  mlir::Value isEarly;
};

/// Some of a device's queries, against some of the keys that it holds at the moment.
struct RingBlock {
  ShareRun queries, keys;
  /// Of the first key, in the whole sequence.
  named::Expr keyPosition;
  /// The first query then has the first key's position.
  bool causal = false;
};

/// Gives the blocks that are visible from device `own`, of `ways`.
struct RingBlocks {
  /// Of its own keys. The first block has all the queries.
  llvm::SmallVector<RingBlock> ofOwnKeys() const;
  /// Of device `owner`'s keys. They are equally large on all devices.
  llvm::SmallVector<RingBlock> ofKeysFrom(named::Expr owner) const;

  named::Expr own;
  int64_t ways, queries, keys;
  /// The sequence is then in mirrored order.
  bool causal;
  /// Dropout and windows need each block's keys to be consecutive in the whole sequence.
  bool countsKeys;
};

}  // namespace meshc
