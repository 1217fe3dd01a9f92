// Which values an input may hold.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <string>

#include "runtime/base/program.h"

namespace meshc::runtime {

inline bool is_valid_id(int64_t id, const Input& input) {
  return (id >= 0 && id < input.indexed_size) || (input.is_label && id == kNoLabel) ||
         (id >= input.role.more_from && id < input.role.more_to);
}

inline bool is_valid_float(float value, const Input& input) {
  const Role& role = input.role;
  return role.remedy.empty() ? std::isfinite(value) : value >= role.least && value <= role.most;
}

inline std::string valid_values(const Input& input) {
  const Role& role = input.role;
  if (!role.remedy.empty())
    return fmt::format("values from {} to {}; {}", role.least, role.most, role.remedy);
  if (input.type == Type::f32) return "finite f32 values";
  return fmt::format("ids from 0 to {} ({}={}){}{}", input.indexed_size - 1, input.indexed_name,
                     input.indexed_size, input.is_label ? ", or -100" : "",
                     role.more_from < role.more_to
                         ? fmt::format(", or from {} to {}", role.more_from, role.more_to - 1)
                         : "");
}

/// Follows the name of a column or a tensor.
inline std::string too_many_labels(const Input& input, int64_t labels, int64_t row) {
  return fmt::format("has {0} labels in row {1}, over {2}={3}; rebuild with --set {2}={0} or more",
                     labels, row, input.limited_by, input.most_labels);
}

}  // namespace meshc::runtime
