#include "runtime/decoding/settings.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/data/recipes/tokenizer.h"

namespace meshc::runtime {
namespace {

using nlohmann::json;

/// The keys that change the tokens in ways that meshc lacks, with the values that do not.
constexpr const char* kUnsupportedKeys = R"({
  "bad_words_ids": [], "begin_suppress_tokens": [], "constraints": [], "diversity_penalty": 0,
  "dola_layers": null, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
  "exponential_decay_length_penalty": null, "force_words_ids": [], "forced_bos_token_id": null,
  "forced_decoder_ids": [], "forced_eos_token_id": null, "guidance_scale": 1, "min_length": 0,
  "min_new_tokens": 0, "no_repeat_ngram_size": 0, "num_beam_groups": 1, "penalty_alpha": 0,
  "max_time": null, "num_return_sequences": 1, "sequence_bias": [], "stop_strings": [],
  "suppress_tokens": [], "token_healing": false, "watermarking_config": null})";
constexpr const char* kUnsupportedSamplingKeys =
    R"({"epsilon_cutoff": 0, "eta_cutoff": 0, "min_p": 0, "top_h": null, "typical_p": 1})";

class GenerationConfig {
 public:
  explicit GenerationConfig(const std::string& path)
      : path_(path),
        entries_(std::filesystem::exists(path) ? parse_json_object(read_small_file(path), path)
                                               : json::object()) {}

  json operator[](const std::string& key) const { return entries_.value(key, json()); }

  template <class T>
  void read(const char* key, T& out) const {
    const json value = (*this)[key];
    if (value.is_null()) return;
    if (std::is_same_v<T, bool> ? !value.is_boolean()
                                : !value.is_number() || value != value.get<T>()) {
      refuse(key, std::is_same_v<T, bool> ? "true or false"
                  : std::is_integral_v<T> ? "a whole number"
                                          : "a number");
    }
    out = value.get<T>();
  }

  /// An id outside the vocabulary never comes, and so is left out.
  std::vector<int32_t> end_tokens(int64_t vocab) const {
    std::vector<int32_t> ids;
    for (const json& id : (*this)["eos_token_id"]) {
      if (!id.is_number_integer()) refuse("eos_token_id", "an id or a list of ids");
      if (id >= 0 && id < vocab) ids.push_back(id.get<int32_t>());
    }
    return ids;
  }

  /// A message on the first key that has another value than in `table`, or an empty one.
  std::string departure_from(const json& table) const {
    for (const auto& [key, harmless] : table.items()) {
      const json value = (*this)[key];
      if (value.is_null() || value == harmless) continue;
      return fmt::format(
          "{} sets \"{}\" to {:.80}, which this build cannot do; remove that key to go on without "
          "it",
          path_, key, value.dump());
    }
    return "";
  }

 private:
  [[noreturn]] void refuse(const char* key, const char* wanted) const {
    fail("{}: \"{}\" must be {}, not {:.80}", path_, key, wanted, (*this)[key].dump());
  }

  std::string path_;
  json entries_;
};

void check_ranges(const DecodingSettings& settings) {
  constexpr double kLeast = 1e-30, kMost = 1e30;
  const auto require = [](const char* name, double value, double least, double most,
                          const char* wanted) {
    if (!(value >= least && value <= most)) fail("{} must be {}, not {}", name, wanted, value);
  };
  for (const auto& [name, count] : {std::pair{"max_new_tokens", settings.max_new_tokens},
                                    {"max_new_tokens", settings.usual_new_tokens},
                                    {"max_length", settings.usual_length},
                                    {"top_k", settings.top_k}}) {
    require(name, static_cast<double>(count), 0, kMost, "0 or more");
  }
  require("temperature", settings.temperature, 0, kMost, "0 or more");
  require("top_p", settings.top_p, 0, 1, "from 0 to 1");
  require("repetition_penalty", settings.repetition_penalty, kLeast, kMost, "above 0");
  require("length_penalty", settings.length_penalty, -kMost, kMost, "a finite number");
}

}  // namespace

DecodingSettings read_decoding_settings(const Program& program, const std::string& folder,
                                        const std::string& tokenizer) {
  // Older folders keep these keys in the model's config.
  const bool has_own = std::filesystem::exists(generation_config_path(folder));
  const std::string path = has_own ? generation_config_path(folder) : config_path(folder);
  const GenerationConfig config(path);
  DecodingSettings settings;
  config.read("max_new_tokens", settings.usual_new_tokens);
  if (has_own && settings.usual_new_tokens == 0) config.read("max_length", settings.usual_length);
  config.read("do_sample", settings.samples);
  config.read("temperature", settings.temperature);
  config.read("top_k", settings.top_k);
  config.read("top_p", settings.top_p);
  config.read("repetition_penalty", settings.repetition_penalty);
  config.read("length_penalty", settings.length_penalty);
  bool stops_at_once = false;
  if (config["early_stopping"] == "never") {
    settings.early_stopping = EarlyStopping::if_unable_to_improve;
  } else if (config.read("early_stopping", stops_at_once); stops_at_once) {
    settings.early_stopping = EarlyStopping::at_once;
  }
  const Decoding& decoding = program.decoding;
  settings.stop_ids =
      (config["eos_token_id"].is_null() ? GenerationConfig(config_path(folder)) : config)
          .end_tokens(decoding.vocab);
  // Training ends each text with the tokenizer's end token.
  if (settings.stop_ids.empty() && !tokenizer.empty()) {
    const int64_t end = Tokenizer(tokenizer).end_id().value_or(-1);
    if (end >= 0 && end < decoding.vocab) settings.stop_ids = {static_cast<int32_t>(end)};
  }

  int64_t beams = decoding.beams;
  config.read("num_beams", beams);
  if (beams > 1 && beams != decoding.beams)
    note("{} suggests {} beams, but this was built with --beams {}", path, beams, decoding.beams);
  if (decoding.beams > 1 && std::exchange(settings.samples, false))
    note("{} asks for sampling, but a build with --beams searches instead", path);
  if (settings.temperature == 0) {
    settings.samples = false;
    settings.temperature = 1;
  }
  json fixed = json::parse(kUnsupportedKeys);
  if (decoding.has_source()) fixed["decoder_start_token_id"] = decoding.start;
  if (const std::string departure = config.departure_from(fixed); !departure.empty())
    throw Error(departure);
  settings.obstacle_to_sampling = config.departure_from(json::parse(kUnsupportedSamplingKeys));
  try {
    check_ranges(settings);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
  return settings;
}

void check_settings(const Program& program, const DecodingSettings& settings) {
  const Decoding& decoding = program.decoding;
  check_ranges(settings);
  for (const int32_t id : settings.stop_ids) {
    if (id < 0 || id >= decoding.vocab)
      fail("the stop id {} is no token: ids go from 0 to {}", id, decoding.vocab - 1);
  }
  if (settings.samples && !settings.obstacle_to_sampling.empty())
    throw Error(settings.obstacle_to_sampling);
  if (decoding.beams > 1 && settings.samples)
    fail("a beam search does not sample; leave the temperature at 0, or rebuild without --beams");
  if (decoding.beams > 1 && std::ssize(settings.stop_ids) > decoding.most_stop_ids) {
    fail("a beam search takes at most {} stop ids, not {}", decoding.most_stop_ids,
         settings.stop_ids.size());
  }
  if (decoding.has_source() && settings.max_new_tokens > decoding.length) {
    fail("{0} new tokens are more than {1}={2}; ask for fewer, or rebuild with --set {1}={0}",
         settings.max_new_tokens, decoding.length_name, decoding.length);
  }
}

int64_t longest_prompt(const Decoding& decoding, const DecodingSettings& settings) {
  if (decoding.has_source()) return decoding.source_length;
  return decoding.length - std::max<int64_t>(settings.max_new_tokens, 1);
}

int64_t room_after(const Decoding& decoding, const DecodingSettings& settings, int64_t prompt,
                   const std::string& subject) {
  if (prompt == 0) fail("{} is empty; a prompt needs at least one token", subject);
  if (prompt > longest_prompt(decoding, settings)) {
    if (decoding.has_source()) {
      fail("{0} has {1} tokens, over {2}={3}; shorten it, or rebuild with --set {2}={1} or more",
           subject, prompt, decoding.source_length_name, decoding.source_length);
    }
    const int64_t wanted = std::max<int64_t>(settings.max_new_tokens, 1);
    fail(
        "{0} has {1} tokens, and {2} new {3} would not fit {4}={5}; {6}, or rebuild with --set "
        "{4}={7} or more",
        subject, prompt, wanted, wanted == 1 ? "one" : "ones", decoding.length_name,
        decoding.length, prompt < decoding.length ? "lower --max-new-tokens" : "shorten it",
        std::min(wanted, INT64_MAX - prompt) + prompt);
  }
  if (settings.max_new_tokens > 0) return settings.max_new_tokens;
  const int64_t room = decoding.length - (decoding.has_source() ? 0 : prompt);
  if (settings.usual_new_tokens > 0) return std::min(room, settings.usual_new_tokens);
  if (settings.usual_length == 0) return room;
  const int64_t known = decoding.has_source() ? 1 : prompt;
  if (known >= settings.usual_length) {
    fail(
        "{} leaves no room under the \"max_length\" {} of generation_config.json; give "
        "--max-new-tokens",
        subject, settings.usual_length);
  }
  return std::min(room, settings.usual_length - known);
}

}  // namespace meshc::runtime
