#include "runtime/data/recipes/tokenizer.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "runtime/base/checksums.h"
#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/sources/valid_values.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kSentinelPrefix = "<extra_id_";

std::string sentinel(int64_t number) { return fmt::format("{}{}>", kSentinelPrefix, number); }

int64_t as_id(const json& number) {
  if (std::abs(number.get<double>()) > INT32_MAX) {
    throw std::out_of_range(fmt::format("the id {} does not fit 32 bits", number.dump()));
  }
  return number.get<int64_t>();
}

struct Vocabulary {
  std::map<std::string, int64_t> ids;
  std::set<std::string> special;

  void add_token(const json& token, const json& id) {
    ids[token.at("content")] = as_id(id);
    if (token.value("special", false)) special.insert(token.at("content").get<std::string>());
  }

  /// WordPiece and BPE map tokens to ids; Unigram lists them with their scores.
  void add_model(const json& vocab) {
    int64_t position = 0;
    for (const auto& [key, value] : vocab.items()) {
      if (vocab.is_array()) {
        ids[value.at(0)] = position++;
      } else {
        ids[key] = as_id(value);
      }
    }
  }

  /// A blank line holds an id, as in transformers, unless no token follows it.
  void add_lines(std::string_view text) {
    const auto trim_end = [](std::string_view part) {
      return part.substr(0, part.find_last_not_of(" \t\r\n") + 1);
    };
    text = trim_end(text);
    const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
    for (int64_t id = 0; !text.empty(); ++id) {
      const std::string_view line = text.substr(0, text.find(line_end));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      ids[std::string(trim_end(line))] = id;
    }
  }
};

json read_json(const fs::path& path) { return parse_json_object(MappedFile(path).bytes(), path); }

}  // namespace

Tokenizer::Tokenizer(const std::string& path)
    : path_(path),
      tokens_{{"cls_token", "[CLS]"},
              {"sep_token", "[SEP]"},
              {"mask_token", "[MASK]"},
              {"pad_token", "[PAD]"},
              {"eos_token", "</s>"}} {
  const fs::path folder = fs::is_regular_file(path) ? fs::path(path).parent_path() : fs::path(path);
  const auto has = [&](const char* name) {
    if (!fs::exists(folder / name)) return false;
    files_.push_back(folder / name);
    return true;
  };
  Vocabulary vocabulary;
  try {
    if (fs::is_regular_file(path)) files_.push_back(path);
    if (files_.empty() && !has("tokenizer.json") && !has("vocab.txt") && !has("vocab.json")) {
      fail(
          "--tokenizer {} holds no tokenizer.json, vocab.txt or vocab.json; give the folder that "
          "save_pretrained wrote",
          path);
    }
    if (extension_of(files_.back()) == ".txt") {
      vocabulary.add_lines(text_of(MappedFile(files_.back())));
    } else {
      const json file = read_json(files_.back());
      const bool is_whole = file.contains("model") && file["model"].is_object();
      vocabulary.add_model(is_whole ? file["model"].at("vocab") : file);
      for (const json& token : file.value("added_tokens", json::array())) {
        vocabulary.add_token(token, token.at("id"));
      }
    }
    for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
      if (!has(name)) continue;
      const json file = read_json(files_.back());
      const json added = file.value("added_tokens_decoder", json::object());
      for (const auto& [id, token] : added.items()) vocabulary.add_token(token, json::parse(id));
      for (auto& [use, token] : tokens_) {
        const json given = file.value(use, json());
        if (!given.is_null()) token = given.is_object() ? given.at("content") : given;
      }
    }
  } catch (const json::exception& error) {
    fail("{} is not a tokenizer's file: {}", files_.back(), error.what());
  } catch (const std::out_of_range& error) {
    fail("{} is damaged: {}", files_.back(), error.what());
  }
  for (const auto& [use, token] : tokens_) vocabulary.special.insert(token);
  for (const auto& [token, id] : vocabulary.ids) {
    size_ = std::max(size_, id + 1);
    if (!vocabulary.special.contains(token) && !token.starts_with(kSentinelPrefix)) continue;
    ids_[token] = id;
    special_.push_back(id);
  }
  std::ranges::sort(special_);
}

int32_t Tokenizer::id_of_token(const std::string& token, const std::string& use,
                               const Input& input) const {
  const auto found = ids_.find(token);
  if (found == ids_.end()) {
    fail("--tokenizer {} has no {} '{}'; give the tokenizer that made the data", path_, use, token);
  }
  if (found->second < 0 || found->second >= input.indexed_size) {
    fail("--tokenizer {} gives {} the id {}, but input '{}' takes {}", path_, token, found->second,
         input.name, valid_values(input));
  }
  return static_cast<int32_t>(found->second);
}

int32_t Tokenizer::id_of(const std::string& use, const Input& input) const {
  return id_of_token(tokens_.at(use), use, input);
}

std::vector<int32_t> Tokenizer::sentinels(int64_t count, const Input& input) const {
  std::vector<int32_t> ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = id_of_token(sentinel(i), "sentinel", input);
  return ids;
}

int64_t Tokenizer::sentinel_count() const {
  int64_t count = 0;
  while (ids_.contains(sentinel(count))) ++count;
  return count;
}

std::optional<int64_t> Tokenizer::end_id() const {
  for (const std::string& token : {tokens_.at("eos_token"), std::string("<|endoftext|>")}) {
    if (ids_.contains(token)) return ids_.at(token);
  }
  return std::nullopt;
}

bool Tokenizer::is_special(int32_t id) const { return std::ranges::binary_search(special_, id); }

std::string Tokenizer::digest() const {
  uint64_t sum = 0;
  for (const auto& [use, token] : tokens_) sum = checksum(token, sum);
  for (const auto& [token, id] : ids_) sum = checksum(token, sum + id);
  return fmt::format("{} tokens with checksum {}", size_, to_hex(sum));
}

}  // namespace meshc::runtime
