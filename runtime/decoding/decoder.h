// The loop over tokens. Each slot of the caches holds one sequence, and takes the next prompt as
// soon as that has ended. Under a launcher, all processes run it alike and see every token.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/decoding/settings.h"
#include "runtime/engine/engine.h"

namespace meshc::runtime {

struct Prompt {
  /// Random draws depend on it.
  int64_t row;
  std::vector<int32_t> ids;
};

struct NewToken {
  int64_t row;
  int32_t id;
  /// Under the model, before any penalty or temperature.
  float logprob;
  bool is_last;
};

/// `take` gets each row's tokens in order, those of a beam search once it has ended. If it returns
/// false, decoding stops. The settings must have passed `check_settings`.
void decode(Engine& engine, const DecodingSettings& settings,
            const std::function<std::optional<Prompt>()>& next_prompt,
            const std::function<bool(const NewToken&)>& take);

}  // namespace meshc::runtime
