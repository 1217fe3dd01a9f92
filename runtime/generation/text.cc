#include "runtime/generation/text.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/text/helper.h"
#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {
namespace {

bool ends_within_character(const std::string& text) {
  int bytes = 1;
  for (auto last = text.rbegin(); last != text.rend() && bytes < 4; ++last, ++bytes) {
    const int announced = std::countl_one(static_cast<uint8_t>(*last));
    if (announced != 1) return announced > bytes;
  }
  return false;
}

}  // namespace

std::string tokenizer_for_text(const DataOptions& options) {
  const std::string tokenizer = options.bytes ? "" : tokenizer_json(options);
  if (tokenizer.empty() && !options.tokenizer.empty()) {
    fail("--tokenizer {} holds no tokenizer.json; give the folder that save_pretrained wrote",
         options.tokenizer);
  }
  return tokenizer;
}

TextCodec::TextCodec(const DataOptions& options, World& world) : world_(world) {
  const std::string tokenizer = tokenizer_for_text(options);
  if (tokenizer.empty()) return;
  std::string folder = std::filesystem::temp_directory_path() / "meshc-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) fail_on_file("create", folder);
  // Once the helper has answered it has read its source, and a job that is killed leaves nothing.
  const auto remove = [](const std::string* path) {
    std::error_code ignored;
    std::filesystem::remove_all(*path, ignored);
  };
  const std::unique_ptr<const std::string, decltype(remove)> removal(&folder, remove);
  const bool chats = options.prompts == DataOptions::Prompts::chats;
  helper_ = std::make_unique<Helper>(
      nlohmann::json{{"tokenizer", tokenizer}, {"serves", chats ? "chats" : "prompts"}}, folder);
  decode({});
}

TextCodec::~TextCodec() = default;

nlohmann::json TextCodec::ask(const nlohmann::json& question) {
  helper_->write_line(question.dump());
  const auto answer = helper_->read_line([&] { world_.report_progress(); });
  nlohmann::json parsed = nlohmann::json::parse(answer.value_or(""), nullptr, false);
  if (parsed.is_discarded()) fail("Python gave no answer; check MESHC_PYTHON");
  return parsed;
}

std::vector<int32_t> TextCodec::encode(const std::string& prompt) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(prompt.data()), prompt.size());
  if (!helper_) return {bytes.begin(), bytes.end()};
  try {
    return ask(prompt);
  } catch (const nlohmann::json::type_error&) {
    fail("--prompt is not UTF-8; convert it, as with iconv");
  }
}

DecodedText TextCodec::decode(std::span<const int32_t> ids) {
  if (helper_) {
    const nlohmann::json answer = ask(std::vector(ids.begin(), ids.end()));
    return {answer.at(0), answer.at(1)};
  }
  std::string text;
  for (const int32_t id : ids) {
    if (id <= UINT8_MAX) text += static_cast<char>(id);
  }
  return {text, !ends_within_character(text)};
}

std::string TextStream::add(int32_t id, bool is_last) {
  ids_.push_back(id);
  const auto [text, is_settled] = codec_.decode(ids_);
  if (text == shown_text_ || !(is_settled || is_last)) return "";
  ids_.erase(ids_.begin(), ids_.begin() + static_cast<ptrdiff_t>(shown_ids_));
  shown_ids_ = ids_.size();
  const std::string before = std::exchange(shown_text_, codec_.decode(ids_).text);
  // An invalid byte may spoil the characters in front of it.
  return text.starts_with(before) ? text.substr(before.size()) : shown_text_;
}

}  // namespace meshc::runtime
