// The special tokens of a Hugging Face tokenizer's folder.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

class Tokenizer {
 public:
  /// `path` is the folder, or the tokenizer.json or vocab.txt in it.
  explicit Tokenizer(const std::string& path);

  const std::vector<std::string>& files() const { return files_; }
  /// The id of the token with this use, such as "mask_token". Throws unless `input` can hold it.
  int32_t id_of(const std::string& use, const Input& input) const;
  /// The ids of <extra_id_0> up to this one, with the same checks.
  std::vector<int32_t> sentinels(int64_t count, const Input& input) const;
  int64_t sentinel_count() const;
  /// Nothing if it has no end token.
  std::optional<int64_t> end_id() const;
  bool is_special(int32_t id) const;
  /// One more than the largest id.
  int64_t size() const { return size_; }
  /// Changes with anything that examples depend on.
  std::string digest() const;

 private:
  int32_t id_of_token(const std::string& token, const std::string& use, const Input& input) const;

  std::string path_;
  std::vector<std::string> files_;
  std::map<std::string, std::string> tokens_;  ///< By use.
  std::map<std::string, int64_t> ids_;         ///< Of special tokens only.
  std::vector<int64_t> special_;               ///< Sorted.
  int64_t size_ = 0;
};

}  // namespace meshc::runtime
