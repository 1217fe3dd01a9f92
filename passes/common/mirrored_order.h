#pragma once

#include "ir/named/builder.h"

namespace meshc {

/// The order of a split sequence that gives each device equally much causal attention. Device r's
/// share is the r-th run of `early` positions from the start, then the r-th of `late` from the end.
/// A slot is an index into the shares, one after another.
struct MirroredOrder {
  MirroredOrder(int64_t size, int64_t ways)
      : size(size), ways(ways), share(size / ways), early(share / 2), late(share - early) {}

  named::Expr earlyStart(named::Expr device) const;
  named::Expr lateStart(named::Expr device) const;
  named::Expr positionAt(named::Expr slot) const;
  named::Expr slotOf(named::Expr position) const;

  int64_t size, ways, share, early, late;
};

}  // namespace meshc
