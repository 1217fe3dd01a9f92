// A stream of tokens as one column, whose rows but the last are equally long.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "runtime/data/formats/table.h"

namespace meshc::runtime {

class TokenRows : public Table, public FlatTokens {
 public:
  TokenRows(std::string column, int64_t row_tokens)
      : column_(std::move(column)), row_tokens_(row_tokens) {}

  int64_t rows() const override { return (size() + row_tokens_ - 1) / row_tokens_; }
  std::vector<Column> columns() const override {
    return {{.name = column_, .kind = Column::Kind::integers, .is_list = true}};
  }
  void keep(const std::vector<int>& /*columns*/) override {}
  void read(int /*column*/, int64_t row, std::vector<int64_t>& values) override {
    values.resize(std::min(row_tokens_, size() - row * row_tokens_));
    read_tokens(row * row_tokens_, std::ssize(values), values.data());
  }
  const FlatTokens* flat() const override { return this; }

  int64_t row_of(int64_t token) const override { return token / row_tokens_; }
  int64_t empty_rows() const override { return 0; }

 private:
  std::string column_;
  int64_t row_tokens_;
};

}  // namespace meshc::runtime
