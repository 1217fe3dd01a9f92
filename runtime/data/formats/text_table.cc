// The bytes of a text as one column of tokens, for inputs that are made from tokens.
#include <algorithm>
#include <utility>

#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/files/mapped_file.h"

namespace meshc::runtime {
namespace {

class TextTable final : public Table, private FlatTokens {
 public:
  TextTable(const std::string& path, std::string column)
      : file_(path), tokens_(text_of(file_)), column_(std::move(column)) {}

  int64_t rows() const override { return (size() + kRowTokens - 1) / kRowTokens; }
  std::vector<Column> columns() const override {
    return {{.name = column_, .kind = Column::Kind::integers, .is_list = true}};
  }
  void keep(const std::vector<int>& /*columns*/) override {}
  void read(int /*column*/, int64_t row, std::vector<int64_t>& values) override {
    values.resize(std::min(kRowTokens, size() - row * kRowTokens));
    read_tokens(row * kRowTokens, std::ssize(values), values.data());
  }
  const FlatTokens* flat() const override { return this; }

 private:
  static constexpr int64_t kRowTokens = 1 << 16;

  int64_t size() const override { return tokens_.size(); }
  void read_tokens(int64_t first, int64_t count, int64_t* out) const override {
    std::vector<int32_t> bytes(count);
    tokens_.read(first, count, bytes.data());
    std::ranges::copy(bytes, out);
  }
  int64_t row_of(int64_t token) const override { return token / kRowTokens; }

  MappedFile file_;
  ByteTokens tokens_;
  std::string column_;
};

}  // namespace

std::unique_ptr<Table> open_text_table(const std::string& path, const std::string& column) {
  return std::make_unique<TextTable>(path, column);
}

}  // namespace meshc::runtime
