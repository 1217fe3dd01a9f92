// Megatron's pair of files: bare tokens in a .bin, and where each sequence lies in an .idx.
#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/token_type.h"

namespace meshc::runtime {
namespace {

constexpr std::string_view kSignature("MMIDIDX\0\0", 9);
constexpr int64_t kVersionAt = 9, kTypeAt = 17, kSequencesAt = 18, kDocumentsAt = 26;
constexpr int64_t kHeaderBytes = 34;

TokenType token_type(const MappedFile& index) {
  const std::string_view bytes = index.bytes();
  if (bytes.starts_with("TNTIDX")) {
    fail("{} is an index of the older, lazy kind; write it again with --dataset-impl mmap",
         index.path());
  }
  if (!bytes.starts_with(kSignature) || std::ssize(bytes) < kHeaderBytes) {
    fail("{} is truncated, or no Megatron index: it lacks the header MMIDIDX", index.path());
  }
  if (const auto version = load<uint64_t>(bytes, kVersionAt); version != 1) {
    fail("{} has version {}, but only 1 is known", index.path(), version);
  }
  switch (const int code = load<uint8_t>(bytes, kTypeAt)) {
    case 1:
      return kTokenType<uint8_t>;
    case 2:
      return kTokenType<int8_t>;
    case 3:
      return kTokenType<int16_t>;
    case 4:
      return kTokenType<int32_t>;
    case 5:
      return kTokenType<int64_t>;
    case 8:
      return kTokenType<uint16_t>;
    default:
      fail("{} has the token type {}, which is {}; write the tokens as integers", index.path(),
           code, code == 6 || code == 7 ? "a float" : "unknown");
  }
}

class Megatron final : public Table, private FlatTokens {
 public:
  Megatron(const std::string& path, std::string column)
      : index_(path),
        type_(token_type(index_)),
        tokens_(megatron_companion(path)),
        column_(std::move(column)) {
    const auto sequences = load<uint64_t>(index_.bytes(), kSequencesAt);
    const auto documents = load<uint64_t>(index_.bytes(), kDocumentsAt);
    const uint64_t room = index_.bytes().size() - kHeaderBytes;
    if (sequences > room / 12 || documents > (room - sequences * 12) / 8) {
      fail("{} is truncated: its {} bytes cannot index {} sequences", path, index_.bytes().size(),
           sequences);
    }
    rows_ = static_cast<int64_t>(sequences);
    check_offsets();
  }

  int64_t rows() const override { return rows_; }
  std::vector<Column> columns() const override {
    return {{.name = column_, .kind = Column::Kind::integers, .is_list = true}};
  }
  void keep(const std::vector<int>& /*columns*/) override {}
  void read(int /*column*/, int64_t row, std::vector<int64_t>& values) override {
    values.resize(length_of(row));
    read_tokens(offset_of(row) / type_.bytes, std::ssize(values), values.data());
  }
  const FlatTokens* flat() const override { return this; }

 private:
  int64_t length_of(int64_t row) const {
    return load<int32_t>(index_.bytes(), kHeaderBytes + 4 * row);
  }
  int64_t offset_of(int64_t row) const {
    return load<int64_t>(index_.bytes(), kHeaderBytes + 4 * rows_ + 8 * row);
  }

  void check_offsets() {
    const int64_t bytes = std::ssize(tokens_.bytes());
    int64_t end = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      if (length_of(row) < 0 || offset_of(row) != end) {
        fail(
            "{} is damaged: it puts row {}, of {} tokens, at byte {}, but the row before ends at "
            "{}",
            index_.path(), row, length_of(row), offset_of(row), end);
      }
      if (length_of(row) == 0) ++empty_rows_;
      end += length_of(row) * type_.bytes;
      if (end > bytes) {
        fail("{} is truncated: row {} of column '{}' ends at byte {}, but the file has {}",
             tokens_.path(), row, column_, end, bytes);
      }
    }
    if (end < bytes) {
      fail("{} has {} bytes, but {} indexes {}; they are not a pair", tokens_.path(), bytes,
           index_.path(), end);
    }
  }

  int64_t size() const override { return std::ssize(tokens_.bytes()) / type_.bytes; }
  void read_tokens(int64_t first, int64_t count, int64_t* out) const override {
    type_.read(tokens_.bytes(), first, count, out);
  }
  int64_t row_of(int64_t token) const override {
    return *std::ranges::partition_point(std::views::iota(int64_t{0}, rows_), [&](int64_t row) {
      return offset_of(row) / type_.bytes + length_of(row) <= token;
    });
  }
  int64_t empty_rows() const override { return empty_rows_; }

  MappedFile index_;
  TokenType type_;
  MappedFile tokens_;
  std::string column_;
  int64_t rows_ = 0, empty_rows_ = 0;
};

}  // namespace

std::string megatron_companion(const std::string& path) {
  const bool is_upper = path.back() == 'X' || path.back() == 'N';
  const bool is_index = path.back() == 'x' || path.back() == 'X';
  const std::string_view both = is_upper ? "BINIDX" : "binidx";
  return path.substr(0, path.size() - 3).append(both.substr(is_index ? 0 : 3, 3));
}

std::unique_ptr<Table> open_megatron(const std::string& index_path, const std::string& column) {
  return std::make_unique<Megatron>(index_path, column);
}

}  // namespace meshc::runtime
