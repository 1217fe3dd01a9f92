// Rows of byte tokens from a text file.
#include <algorithm>
#include <string_view>

#include "runtime/data/byte_tokens.h"
#include "runtime/data/source.h"
#include "runtime/files/mapped_file.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kByteValues = 256;

std::string_view text_of(const MappedFile& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail("{} is UTF-16; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`", file.path());
  }
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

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
        "{} gives one sequence of tokens, but the model's inputs are: {}; use a .safetensors file "
        "with a tensor for each",
        path, list_names(names));
  }
  const Input& tokens = *std::ranges::find_if(inputs, is_original);
  if (tokens.indexed_size > kByteValues && !as_bytes) {
    fail(
        "{0} is read as bytes, but the model has {1}={2}; give its token ids in a .safetensors "
        "file, rebuild with --set {1}=256, or pass --bytes",
        path, tokens.indexed_name, tokens.indexed_size);
  }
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

  void read(int /*input*/, int64_t row, int64_t first, int64_t count, void* out) const override {
    tokens_.read(row * length_ + first, count, static_cast<int32_t*>(out));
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
