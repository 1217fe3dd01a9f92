// The sizes of dimensions: which must be equal, how they factor, and which follow from others.
#pragma once

#include <map>
#include <vector>

#include "tools/import/archive/exported.h"

namespace meshc::importer {

using Extent = int;

/// (scale * the sum of `terms` + offset) / divisor, rounded down.
struct Formula {
  std::vector<Extent> terms;
  int64_t offset = 0, scale = 1, divisor = 1;
};

class Extents {
 public:
  Extent add(int64_t size);
  /// The same for all that have been joined.
  Extent find(Extent extent) const;
  int64_t size(Extent extent) const { return entries_[extent].size; }

  /// Both have one size, whatever `--set` says. Extents that have factors stay apart.
  void join(Extent a, Extent b);
  /// The two lists count the same entries, in row-major order.
  void equate(std::vector<Extent> a, std::vector<Extent> b);
  /// Splits extents until each equated pair of lists has the same factors, where that is possible.
  void factor();
  /// From the slowest to the fastest. An extent that was not split is its only one.
  std::vector<Extent> factors(Extent extent) const;

  void define(Extent extent, Formula formula);
  const std::vector<std::pair<Extent, Formula>>& definitions() const { return definitions_; }

  /// A constant at `origin` may have been computed from this size, which must therefore stay.
  void pin(Extent extent, const Origin* origin) { pins_.emplace_back(extent, origin); }
  const std::vector<std::pair<Extent, const Origin*>>& pins() const { return pins_; }

 private:
  struct Entry {
    int64_t size;
    mutable Extent parent;
    std::vector<Extent> parts;
  };
  void match(std::vector<Extent> a, std::vector<Extent> b);

  std::vector<Entry> entries_;
  std::vector<std::pair<std::vector<Extent>, std::vector<Extent>>> equations_;
  std::vector<std::pair<Extent, Formula>> definitions_;
  std::vector<std::pair<Extent, const Origin*>> pins_;
};

}  // namespace meshc::importer
