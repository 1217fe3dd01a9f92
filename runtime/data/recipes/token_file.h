// A table whose tokens are part of a stream.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "runtime/data/recipes/recipe.h"
#include "runtime/data/tables/indexed_table.h"

namespace meshc::runtime {

/// How many pieces of this length make a block.
inline int64_t pieces_in_block(int64_t length) {
  return std::max<int64_t>(kBlockValues / length, 1);
}

class TokenFile final : public IndexedTable {
 public:
  TokenFile(TableReader reader, DataContext& context, const Input& tokens);

  bool needs_scan() const override { return reader_.table().flat() == nullptr; }
  int64_t examples() const override {
    return (values_before_ + values_) / length_ - values_before_ / length_;
  }
  std::string needs() const override;

  // For one thread at a time.

  void read_tokens(int64_t first, int64_t count, int32_t* out);
  /// Quickest for tokens in order.
  int64_t row_of(int64_t token);

 private:
  void index(const Row& row) override;
  /// Without those that a mask hides.
  int64_t count_tokens(const Row& row) const;

  int64_t length_ = 0;
  bool has_mask_ = false;
  /// The row that `row_of` found last, and the one after it.
  IndexEntry found_{0, 0}, after_found_{0, 0};
};

/// Each file follows the one before it, is scanned if it needs that, and outlives the source.
std::unique_ptr<Source> join_tokens(std::vector<TokenFile*> files, DataContext& context,
                                    int64_t runs_per_block);

}  // namespace meshc::runtime
