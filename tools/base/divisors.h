#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace meshc {

/// Ascending.
inline std::vector<int64_t> divisorsOf(int64_t n) {
  std::vector<int64_t> divisors;
  for (int64_t d = 1; d * d <= n; ++d) {
    if (n % d != 0) continue;
    divisors.push_back(d);
    if (d * d != n) divisors.push_back(n / d);
  }
  std::ranges::sort(divisors);
  return divisors;
}

}  // namespace meshc
