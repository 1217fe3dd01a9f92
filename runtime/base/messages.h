// How the runtime speaks to the user.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/error.h"

namespace meshc::runtime {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Under a launcher, only on rank 0.
inline bool notes_are_shown = true;

template <class... Args>
void note(fmt::format_string<Args...> format, Args&&... args) {
  if (!notes_are_shown) return;
  std::fprintf(stderr, "note: %s\n", fmt::format(format, std::forward<Args>(args)...).c_str());
}

/// "a, b, c", cut short where a reader would give up.
inline std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 32;
  if (names.empty()) return "none";
  const size_t shown = std::min(names.size(), kMostNames);
  std::string text = fmt::to_string(fmt::join(names.begin(), names.begin() + shown, ", "));
  if (shown < names.size()) text += fmt::format(" and {} more", names.size() - shown);
  return text;
}

}  // namespace meshc::runtime
