// Rows of byte tokens from a text file.
#include <algorithm>
#include <string_view>

#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/source.h"
#include "runtime/files/mapped_file.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

/// Returns the length of a row.
int64_t check_inputs(const std::string& path, const std::vector<Input>& inputs, bool as_bytes) {
  const auto takes_tokens = [&](const Input& input) {
    return input.type == Type::i32 && input.example_rank > 0 &&
           whole_elements(row_shape(input)) == whole_elements(row_shape(inputs[0]));
  };
  const auto is_original = [](const Input& input) { return input.repeats.empty(); };
  if (!std::ranges::all_of(inputs, takes_tokens) ||
      std::ranges::count_if(inputs, is_original) != 1) {
    std::vector<std::string> names(inputs.size());
    std::ranges::transform(inputs, names.begin(), &Input::name);
    fail(
        "{} gives one sequence of tokens, but the model's inputs are: {}; use a Parquet or "
        ".safetensors file "
        "with a column for each, or --tokenizer if the model makes them from tokens",
        path, list_names(names));
  }
  const Input& tokens = *std::ranges::find_if(inputs, is_original);
  require_byte_vocabulary(path, tokens, as_bytes);
  return whole_elements(row_shape(tokens));
}

class TextSource final : public Source {
 public:
  TextSource(const std::string& path, const std::vector<Input>& inputs, const DataOptions& options)
      : file_(path),
        length_(check_inputs(path, inputs, options.bytes)),
        text_(text_of(file_)),
        tokens_(text_) {
    if (tokens_.size() < length_) {
      fail(
          "{} has {} tokens, less than one row of {}; give a longer text, or rebuild with shorter "
          "rows",
          path, tokens_.size(), length_);
    }
    check_bytes(*std::ranges::min_element(inputs, {}, &Input::indexed_size));
  }

  int64_t rows() const override { return tokens_.size() / length_; }

  void read(int /*input*/, Pick pick, int64_t first, int64_t count, void* out) const override {
    tokens_.read(pick.row * length_ + first, count, static_cast<int32_t*>(out));
  }

 private:
  void check_bytes(const Input& narrowest) const {
    if (narrowest.indexed_size >= kByteValues) return;
    for (int64_t i = 0; i < std::ssize(text_); ++i) {
      const int byte = static_cast<unsigned char>(text_[i]);
      if (byte < narrowest.indexed_size || !tokens_.is_token(i)) continue;
      fail("{0}: byte {1} on line {2} is outside the model's {3}={4}; rebuild with --set {3}=256",
           file_.path(), byte, std::ranges::count(text_.substr(0, i), '\n') + 1,
           narrowest.indexed_name, narrowest.indexed_size);
    }
  }

  MappedFile file_;
  int64_t length_;
  std::string_view text_;
  ByteTokens tokens_;
};

}  // namespace

std::unique_ptr<Source> open_text(const std::string& path, const std::vector<Input>& inputs,
                                  const DataOptions& options) {
  return std::make_unique<TextSource>(path, inputs, options);
}

}  // namespace meshc::runtime
