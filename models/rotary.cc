#include "meshc/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace meshc {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

class RotarySettings {
 public:
  RotarySettings(Model& m, const RotaryKeys& keys) : m(m), keys(keys) {}

  std::string key(const std::string& name) const {
    std::string spellings;
    for (const std::string& holder : keys.holders)
      spellings.append(spellings.empty() ? "" : "|").append(holder).append(".").append(name);
    return spellings;
  }

  double positive(const std::string& name, double value, const ConfigKey& key) const {
    value = m.setting(keys.name + "_" + name, value, key);
    require(value > 0, keys.name + "_" + name + " must be positive");
    return value;
  }

  /// The length that the model first learned.
  double context(int64_t usual) const {
    const int64_t length =
        m.integer(keys.name + "_context", usual, key("original_max_position_embeddings"));
    require(length > 0, keys.name + "_context must be positive");
    return static_cast<double>(length);
  }

  Model& m;
  const RotaryKeys& keys;
};

Tensor clamped(Tensor share) { return minimum(maximum(share, 0), 1); }

/// Llama 3.1 keeps the speed of the features that turn many times in the context.
Tensor llama3_kept(const RotarySettings& s, Tensor frequencies) {
  const double context = s.context(8192);
  const double few = s.m.setting(s.keys.name + "_few_turns", 1, s.key("low_freq_factor"));
  const double many = s.m.setting(s.keys.name + "_many_turns", 4, s.key("high_freq_factor"));
  require(few < many, "rope_few_turns must be less than rope_many_turns");
  return clamped((frequencies * (context / kTurn) - few) / (many - few));
}

/// So does YaRN, but it blends by a feature's number.
Tensor yarn_kept(const RotarySettings& s, Tensor pair, const Dim& depth, double theta) {
  for (const char* other : {"mscale", "mscale_all_dim"}) s.m.require_config(s.key(other), nullptr);
  const double context =
      s.context(s.m.integer("max_positions", 2048, suggestion_key("max_position_embeddings")));
  const auto size = static_cast<double>(depth.size);
  auto pair_with = [&](double turns) {
    return size * std::log(context / (turns * kTurn)) / (2 * std::log(theta));
  };
  double fast = pair_with(s.positive("many_turns", 32, extension_key(s.key("beta_fast"))));
  double slow = pair_with(s.positive("few_turns", 1, extension_key(s.key("beta_slow"))));
  if (s.m.flag(s.keys.name + "_truncate", true, extension_key(s.key("truncate")))) {
    fast = std::floor(fast);
    slow = std::ceil(slow);
  }
  fast = std::max(fast, 0.0);
  slow = std::min(slow, size - 1);
  return 1 - clamped((pair - fast) / (slow == fast ? 0.001 : slow - fast));
}

}  // namespace

Rotation rotation(Model& m, Tensor positions, const Dim& depth, const RotaryKeys& keys,
                  Where where) {
  const Caller caller(where);
  require(depth.size % 2 == 0, "rotary positions need an even " + depth.name);
  const RotarySettings s(m, keys);
  const int64_t half = depth.size / 2;
  const double theta =
      s.positive("theta", keys.theta, keys.theta_key + "|" + keys.holders[0] + ".rope_theta");
  const std::string type = m.choice(keys.name + "_type", {"default", "linear", "llama3", "yarn"},
                                    s.key("rope_type") + "|" + keys.holders.back() + ".type");
  const ConfigKey share = extension_key("partial_rotary_factor|" + s.key("partial_rotary_factor"));
  require(s.positive("share", 1, share) == 1,
          "a partial_rotary_factor other than 1 is not implemented");

  const Tensor pair = cast(iota(depth) % half, DType::f32);
  Tensor frequencies = exp(pair * (-std::log(theta) / static_cast<double>(half)));
  double gain = 1;
  if (type != "default") {
    const double factor = s.positive("factor", 8, s.key("factor"));
    const Tensor kept = type == "llama3" ? llama3_kept(s, frequencies)
                        : type == "yarn" ? yarn_kept(s, pair, depth, theta)
                                         : constant(0);
    frequencies *= kept + (1 - kept) / factor;
    if (type == "yarn")
      gain = s.positive("gain", 1 + 0.1 * std::log(std::max(factor, 1.0)),
                        extension_key(s.key("attention_factor")));
  }
  const Tensor angle = cast(positions, DType::f32) * frequencies;
  return gain == 1 ? Rotation{cos(angle), sin(angle)}
                   : Rotation{gain * cos(angle), gain * sin(angle)};
}

Tensor rotate(Tensor x, const Rotation& rotation, const Dim& depth, Where here) {
  const Caller caller(here);
  const int64_t half = depth.size / 2;
  const Tensor partner = roll(x, depth, half);
  return x * rotation.cosine + where(iota(depth) < half, -partner, partner) * rotation.sine;
}

}  // namespace meshc
