// Between the text that a user reads and writes, and ids.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {

class Helper;

struct DecodedText {
  std::string text;
  /// Whether further tokens will only add to it, and not complete its last character.
  bool is_settled;
};

/// Through the tokenizer, or as bytes if there is none.
class TextCodec {
 public:
  /// Throws if the tokenizer cannot be loaded.
  TextCodec(const DataOptions& options, World& world);
  ~TextCodec();

  std::vector<int32_t> encode(const std::string& prompt);
  /// Without special tokens.
  DecodedText decode(std::span<const int32_t> ids);

 private:
  nlohmann::json ask(const nlohmann::json& question);

  World& world_;
  std::unique_ptr<Helper> helper_;
};

/// The text of a growing sequence, in pieces of whole characters.
class TextStream {
 public:
  explicit TextStream(TextCodec& codec) : codec_(codec) {}

  /// What this token adds, which may be nothing yet.
  std::string add(int32_t id, bool is_last);

 private:
  TextCodec& codec_;
  /// A token's text depends on what precedes it, so the last piece's tokens are kept in front.
  std::vector<int32_t> ids_;
  size_t shown_ids_ = 0;
  std::string shown_text_;
};

/// Empty if text is read as bytes.
std::string tokenizer_for_text(const DataOptions& options);

}  // namespace meshc::runtime
