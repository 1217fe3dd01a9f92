#include "runtime/data/formats/byte_tokens.h"

#include <algorithm>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

/// The index takes 1 MiB for 8 GiB of text, and a look-up counts through one block at most.
constexpr int64_t kBlockBytes = 1 << 16;

}  // namespace

std::string_view text_of(const MappedFile& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail("{} is UTF-16; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`", file.path());
  }
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void require_byte_vocabulary(const std::string& path, const Input& tokens, bool as_bytes) {
  if (tokens.indexed_size > kByteValues && !as_bytes) {
    fail(
        "{0} is read as bytes, but the model has {1}={2}; give --tokenizer DIR, give its token ids "
        "in a Parquet or .safetensors file, rebuild with --set {1}=256, or pass --bytes",
        path, tokens.indexed_name, tokens.indexed_size);
  }
}

ByteTokens::ByteTokens(std::string_view text) : text_(text), tokens_before_{0} {
  tokens_before_.reserve(text.size() / kBlockBytes + 2);
  for (int64_t begin = 0; begin < std::ssize(text); begin += kBlockBytes) {
    const int64_t end = std::min<int64_t>(begin + kBlockBytes, std::ssize(text));
    tokens_before_.push_back(tokens_before_.back() + count_tokens(begin, end));
  }
}

int64_t ByteTokens::count_tokens(int64_t begin, int64_t end) const {
  // Without branches, so that it is vectorised.
  const int64_t pairs_end = std::min<int64_t>(end, std::ssize(text_) - 1);
  uint16_t pairs = 0;
  static_assert(kBlockBytes / 2 <= UINT16_MAX);
  for (int64_t i = begin; i < pairs_end; ++i) {
    pairs += static_cast<int>(text_[i] == '\r') & static_cast<int>(text_[i + 1] == '\n');
  }
  return end - begin - pairs;
}

void ByteTokens::read(int64_t first, int64_t count, int64_t* out) const {
  const auto next_block = std::ranges::upper_bound(tokens_before_, first);
  const auto block = next_block - 1;
  int64_t position = (block - tokens_before_.begin()) * kBlockBytes;
  int64_t to_skip = first - *block;
  const bool is_all_tokens = *next_block - *block == kBlockBytes;
  // A byte is at most one token, so this never goes too far, and the rest about halves each time.
  while (to_skip > 0) {
    const int64_t end = position + to_skip;
    to_skip -= is_all_tokens ? to_skip : count_tokens(position, end);
    position = end;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!is_token(position)) ++position;
    out[i] = static_cast<unsigned char>(text_[position++]);
  }
}

}  // namespace meshc::runtime
