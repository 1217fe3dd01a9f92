// The changes that may cure one finding. None has been tried.
#pragma once

#include "tools/check/validation.h"

namespace meshc {

inline constexpr size_t kMeshesOffered = 3;

/// The first of `tries` that cures its finding is the remedy.
struct Remedy {
  enum class Kind : uint8_t { Grow, Shrink, Mesh, Pad, Rules, Strategy };
  Kind kind;
  std::vector<Fix> tries;
};

std::vector<Remedy> remediesFor(const Validation& v, const Options& options,
                                const Finding& finding);

Remedy dropRules(const Validation& v, const Rules& rules);
Fix setDimension(const std::string& name, int64_t size);

}  // namespace meshc
