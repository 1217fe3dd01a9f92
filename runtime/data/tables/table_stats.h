// What reading a whole file has found.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/checksums.h"

namespace meshc::runtime {

/// Ids, or the bits of floats.
using Values = std::span<const int32_t>;

struct Extremes {
  double least = std::numeric_limits<double>::infinity(), most = -least;

  void add(double value) { *this = {std::min(least, value), std::max(most, value)}; }
  void add(const Extremes& other) {
    *this = {std::min(least, other.least), std::max(most, other.most)};
  }
};

struct ColumnStats {
  std::string name;
  bool is_float = false;
  int64_t count = 0;
  Extremes lengths, values;
};

struct TableStats {
  int64_t rows = 0, skipped = 0;
  std::vector<ColumnStats> columns;
  /// Equal for files with the same rows, in any order and format.
  uint64_t digest = 0;

  /// Takes one cell for each of `columns`.
  void add(std::span<const Values> cells) {
    uint64_t sum = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      ColumnStats& column = columns[i];
      column.count += std::ssize(cells[i]);
      column.lengths.add(static_cast<double>(cells[i].size()));
      for (const int32_t value : cells[i]) {
        column.values.add(column.is_float ? std::bit_cast<float>(value) : double(value));
      }
      sum = checksum({reinterpret_cast<const char*>(cells[i].data()), cells[i].size_bytes()}, sum);
    }
    digest += sum;
  }
};

}  // namespace meshc::runtime
