// Rotary positions, with the scalings of Hugging Face's configs.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

/// How each position turns each feature of a head.
struct Rotation {
  Tensor cosine, sine;
};

/// Where the settings come from.
struct RotaryKeys {
  /// For `--set`: NAME_theta, NAME_type and so on.
  std::string name = "rope";
  /// The objects that may hold the keys, and the base's own key.
  std::vector<std::string> holders{"rope_parameters", "rope_scaling"};
  std::string theta_key = "rope_theta";
  double theta = 10000;
};

Rotation rotation(Model& m, Tensor positions, const Dim& depth, const RotaryKeys& keys = {},
                  Where where = Where::current());

/// Turns each pair of features, half the depth apart.
Tensor rotate(Tensor x, const Rotation& rotation, const Dim& depth, Where where = Where::current());

}  // namespace meshc
