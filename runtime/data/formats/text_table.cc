// The bytes of a text as one column of tokens.
#include <algorithm>
#include <utility>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/token_rows.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {
namespace {

class TextTable final : public TokenRows {
 public:
  TextTable(const std::string& path, std::string column, const Input& input)
      : TokenRows(std::move(column), row_length(input)), file_(path), tokens_(text_of(file_)) {
    check_bytes(input);
  }

 private:
  void check_bytes(const Input& input) const {
    if (input.indexed_size >= kByteValues) return;
    const std::string_view text = text_of(file_);
    for (int64_t i = 0; i < std::ssize(text); ++i) {
      const int byte = static_cast<unsigned char>(text[i]);
      if (byte < input.indexed_size || !tokens_.is_token(i)) continue;
      fail("{0}: byte {1} on line {2} is outside the model's {3}={4}; rebuild with --set {3}=256",
           file_.path(), byte, std::ranges::count(text.substr(0, i), '\n') + 1, input.indexed_name,
           input.indexed_size);
    }
  }

  int64_t size() const override { return tokens_.size(); }
  void read_tokens(int64_t first, int64_t count, int64_t* out) const override {
    tokens_.read(first, count, out);
  }

  MappedFile file_;
  ByteTokens tokens_;
};

}  // namespace

std::unique_ptr<Table> open_text_table(const std::string& path, const std::string& column,
                                       const Input& tokens) {
  return std::make_unique<TextTable>(path, column, tokens);
}

}  // namespace meshc::runtime
