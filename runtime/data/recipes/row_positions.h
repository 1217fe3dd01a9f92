// The positions of a row's tokens in their documents, for a build with --pack.
#pragma once

#include <span>

#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {

class RowPositions {
 public:
  /// Chooses the column that says where a row's documents start, if the table has one.
  RowPositions(TableReader& reader, const DataContext& context);

  /// Whether the rows are packed already.
  bool are_given() const { return positions_ != kAbsent || lengths_ != kAbsent; }
  /// The field that has a position for each token, if any.
  int field() const { return positions_; }

  /// Fills the example's positions for its first `tokens`. `given` is their part of that field.
  std::span<const int32_t> write(const Row& row, Values given, int64_t tokens,
                                 Example& example) const;

 private:
  void copy(const Row& row, Values given, std::span<int32_t> out) const;
  void count(const Row& row, int64_t tokens, std::span<int32_t> out) const;

  const TableReader& reader_;
  int input_;
  int positions_ = kAbsent, lengths_ = kAbsent;  ///< Fields.
};

}  // namespace meshc::runtime
