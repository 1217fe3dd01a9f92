// The bytes of a text as tokens, without the CR of any CR LF, at random access.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

inline constexpr int64_t kByteValues = 256;

/// Without a byte order mark. Refuses UTF-16.
std::string_view text_of(const MappedFile& file);
/// A larger vocabulary suggests that a tokenizer was meant.
void require_byte_vocabulary(const std::string& path, const Input& tokens, bool as_bytes);

class ByteTokens {
 public:
  /// Reads the text once, and keeps a reference to it.
  explicit ByteTokens(std::string_view text);

  int64_t size() const { return tokens_before_.back(); }
  void read(int64_t first, int64_t count, int64_t* out) const;

  /// Whether this byte of the text is a token.
  bool is_token(int64_t position) const {
    return text_[position] != '\r' || position + 1 == std::ssize(text_) ||
           text_[position + 1] != '\n';
  }

 private:
  int64_t count_tokens(int64_t begin, int64_t end) const;

  std::string_view text_;
  /// For each block of the text, and for its end.
  std::vector<int64_t> tokens_before_;
};

}  // namespace meshc::runtime
