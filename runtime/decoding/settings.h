// How tokens are chosen, and when a sequence ends. Names and meanings are those of transformers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// When a beam search ends, once it has finished as many sequences as it has beams.
enum class EarlyStopping : uint8_t { if_unlikely_to_improve, at_once, if_unable_to_improve };

struct DecodingSettings {
  /// With 0, a sequence goes on until the limits below, or until the model's length is full.
  int64_t max_new_tokens = 0;
  /// A config's own, which give way to the model's length. 0 is no limit.
  int64_t usual_new_tokens = 0, usual_length = 0;
  std::vector<int32_t> stop_ids;
  /// With `samples`, tokens are drawn at random. A `top_k` of 0 keeps all.
  bool samples = false;
  double temperature = 1, top_p = 1, repetition_penalty = 1, length_penalty = 1;
  int64_t top_k = 50;
  EarlyStopping early_stopping = EarlyStopping::if_unlikely_to_improve;
  uint64_t seed = 0;
  /// If not empty, why tokens cannot be drawn as the config asks.
  std::string obstacle_to_sampling;
};

inline std::string generation_config_path(const std::string& folder) {
  return folder + "/generation_config.json";
}

/// Those of the generation_config.json, or else of the config.json, of a folder of weights. If
/// neither has an end token, that of `tokenizer`, which may be empty, stops a sequence.
DecodingSettings read_decoding_settings(const Program& program, const std::string& folder,
                                        const std::string& tokenizer);

/// Throws unless the program can decode so.
void check_settings(const Program& program, const DecodingSettings& settings);

/// The most tokens that a prompt may have.
int64_t longest_prompt(const Decoding& decoding, const DecodingSettings& settings);
/// The most tokens that follow a prompt of this size. Throws about `subject` unless it fits.
int64_t room_after(const Decoding& decoding, const DecodingSettings& settings, int64_t prompt,
                   const std::string& subject);

}  // namespace meshc::runtime
