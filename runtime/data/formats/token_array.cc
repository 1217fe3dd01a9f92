// Files that hold one array of tokens: NumPy's .npy, the shards of llm.c, and a bare .bin.
#include <algorithm>
#include <map>
#include <utility>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/npy_header.h"
#include "runtime/data/formats/token_rows.h"
#include "runtime/data/formats/token_type.h"

namespace meshc::runtime {
namespace {

struct ArrayLayout {
  const TokenType* type;
  size_t header_bytes;
  /// As the file states them, if it does. Without rows, it is a stream.
  std::vector<int64_t> shape;
};

class TokenArray final : public TokenRows {
 public:
  TokenArray(std::unique_ptr<MappedFile> file, const ArrayLayout& layout, std::string column,
             int64_t row_tokens)
      : TokenRows(std::move(column),
                  layout.shape.size() < 2 ? row_tokens : std::max<int64_t>(layout.shape[1], 1)),
        file_(std::move(file)),
        tokens_(file_->bytes().substr(layout.header_bytes)),
        type_(*layout.type),
        is_stream_(layout.shape.size() < 2) {
    if (std::ssize(tokens_) % type_.bytes != 0) {
      fail("{} is truncated, or of another type: its {} bytes of tokens are no multiple of {}",
           file_->path(), tokens_.size(), type_.bytes);
    }
    double stated = 1;
    for (const int64_t extent : layout.shape) stated *= static_cast<double>(extent);
    if (!layout.shape.empty() && stated != static_cast<double>(size())) {
      fail("{} is truncated or damaged: its header promises {} tokens, but it has {}",
           file_->path(), stated, size());
    }
  }

  const FlatTokens* flat() const override { return is_stream_ ? this : nullptr; }

 private:
  int64_t size() const override { return std::ssize(tokens_) / type_.bytes; }
  void read_tokens(int64_t first, int64_t count, int64_t* out) const override {
    type_.read(tokens_, first, count, out);
  }

  std::unique_ptr<MappedFile> file_;
  std::string_view tokens_;
  TokenType type_;
  bool is_stream_;
};

ArrayLayout npy_layout(const MappedFile& file) {
  const NpyHeader header(file);
  if (header.integers() == nullptr || header.shape.empty() || header.shape.size() > 2) {
    fail(
        "{} holds an array of type '{}' and shape ({}), but ids are little-endian integers along "
        "one or two axes; write other inputs to a .safetensors file",
        file.path(), header.type, header.shape_text);
  }
  return {header.integers(), header.bytes, header.shape};
}

/// Small ids of 32 bits pass for twice as many of 16.
bool is_zero_by_turns(std::string_view bytes) {
  constexpr int64_t kPairs = 64;
  if (std::ssize(bytes) < 4 * kPairs) return false;
  bool has_id = false;
  for (int64_t pair = 0; pair < kPairs; ++pair) {
    if (load<uint16_t>(bytes, 4 * pair + 2) != 0) return false;
    has_id = has_id || load<uint16_t>(bytes, 4 * pair) != 0;
  }
  return has_id;
}

/// The header of llm.c is 256 integers, which start with a signature, a version and a count.
ArrayLayout bin_layout(const MappedFile& file, const std::string& type) {
  constexpr size_t kShardHeaderBytes = 1024;
  constexpr int32_t kShardOf16Bits = 20240520, kShardOf32Bits = 20240801;
  const std::string_view bytes = file.bytes();
  const int32_t signature = bytes.size() < sizeof(int32_t) ? 0 : load<int32_t>(bytes, 0);
  if (signature == kShardOf16Bits || signature == kShardOf32Bits) {
    if (bytes.size() < kShardHeaderBytes) fail("{} is truncated within its header", file.path());
    return {token_type_named(signature == kShardOf16Bits ? "uint16" : "uint32"),
            kShardHeaderBytes,
            {load<int32_t>(bytes, 8)}};
  }
  if (type.empty()) {
    fail(
        "{} has no {} beside it, which says what its tokens are; if it holds nothing but tokens, "
        "give their type, as in --token-type uint16",
        file.path(), megatron_companion(file.path()));
  }
  if (token_type_named(type)->bytes == 2 && is_zero_by_turns(bytes)) {
    fail("read as {}, every other token of {} is 0; its --token-type seems to be uint32", type,
         file.path());
  }
  return {token_type_named(type), 0};
}

}  // namespace

const TokenType* token_type_named(std::string_view name) {
  // No id needs the top bit of 64.
  static const std::map<std::string_view, const TokenType*> kTypes{
      {"uint8", &kTokenType<uint8_t>},   {"int8", &kTokenType<int8_t>},
      {"uint16", &kTokenType<uint16_t>}, {"int16", &kTokenType<int16_t>},
      {"uint32", &kTokenType<uint32_t>}, {"int32", &kTokenType<int32_t>},
      {"uint64", &kTokenType<int64_t>},  {"int64", &kTokenType<int64_t>}};
  return kTypes.contains(name) ? kTypes.at(name) : nullptr;
}

std::unique_ptr<Table> open_npy(const std::string& path, const std::string& column,
                                int64_t row_tokens) {
  auto file = std::make_unique<MappedFile>(path);
  const ArrayLayout layout = npy_layout(*file);
  return std::make_unique<TokenArray>(std::move(file), layout, column, row_tokens);
}

std::unique_ptr<Table> open_bare_tokens(const std::string& path, const std::string& column,
                                        int64_t row_tokens, const std::string& type) {
  auto file = std::make_unique<MappedFile>(path);
  const ArrayLayout layout = bin_layout(*file, type);
  return std::make_unique<TokenArray>(std::move(file), layout, column, row_tokens);
}

}  // namespace meshc::runtime
