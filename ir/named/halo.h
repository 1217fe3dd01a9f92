// The entries that a device's windows reach in other devices' slices, and how it gets them.
#pragma once

#include "ir/named/interfaces.h"
#include "ir/named/local_builder.h"

namespace meshc::named {

/// Some entries of a tensor. Along each window, `starts` says where they begin, counted from the
/// position that the device's first window would begin at without padding.
struct HaloBlock {
  mlir::Value entries;
  llvm::SmallVector<int64_t, 3> starts;
  /// Of a block from other devices: the window along which it lies beside the device's own.
  std::optional<size_t> beside;
};

/// Each exchange goes straight to the device that needs it, diagonally too, so all can run at once.
///
/// Where the slices of the result and of the operand do not advance in step, the windows *drift*:
/// each device needs a different part of what it gets, and picks that with a gather.
class Halo {
 public:
  /// Further devices than this are reached by an all-gather.
  static constexpr int64_t kMostHops = 16;

  Halo(LocalBuilder& b, llvm::ArrayRef<WindowFactor> windows);

  /// All that the windows read of `x`, a device's slice. Past the whole tensor's ends is `fill`.
  HaloBlock around(mlir::Value x, double fill = 0);
  /// The same in disjoint blocks. The first waits for no exchange, unless a window drifts.
  llvm::SmallVector<HaloBlock> inBlocks(mlir::Value x);
  /// The transpose of `around`, for one window that does not drift.
  Expr sendBack(mlir::Value entries);

  /// The type in which to compute a device's slice of a result of type `global`. A transposed
  /// window starts at a multiple of its stride, and so may compute a few entries more.
  NamedType computedType(mlir::Type global) const;
  /// The device's slice of such a result.
  Expr ownPart(mlir::Value computed);

 private:
  /// `size` entries from `start` on, of the slice that lies `hops` devices further.
  struct Run {
    int64_t hops, start, size;
  };

  struct Side {
    WindowFactor window;
    int64_t ways, share, written, computed;
    /// Of what the windows read, as `HaloBlock::starts` counts.
    int64_t first, count;
    /// How far any device reads past its slice.
    int64_t before = 0, after = 0;
    bool drifts = false;

    /// Where a device's first window would begin without padding.
    int64_t originOf(int64_t device) const;
    bool gathers() const;
    /// In order, for the hops from `least` to `most`.
    llvm::SmallVector<Run> runs(int64_t least = -kMostHops, int64_t most = kMostHops) const;
  };
  using Runs = llvm::SmallVector<llvm::SmallVector<Run>, 3>;

  Expr receive(Expr x, llvm::ArrayRef<Run> runs, double fill);
  Expr assemble(Expr x, const Runs& runs, llvm::SmallVector<Run, 3> chosen, double fill);
  /// `x` with what the drifting windows read, and for each window the one run of all of it.
  HaloBlock followDrift(mlir::Value x, double fill, Runs& own);
  Expr pickRead(Expr x, size_t window, const Runs& own, double fill);

  LocalBuilder& b;
  llvm::SmallVector<Side, 3> sides;
};

/// The entries of `x` at `positions`, which lie along a dimension that has the name of the one that
/// they index.
Expr entriesAt(Expr x, Expr positions);

}  // namespace meshc::named
