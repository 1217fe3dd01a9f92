// How the runtime speaks to the user.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/error.h"

namespace meshc::runtime {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Takes the notes of the whole process, from any thread. Until a client sets it, they are dropped.
inline void (*note_handler)(const std::string& text) = nullptr;

template <class... Args>
void note(fmt::format_string<Args...> format, Args&&... args) {
  if (note_handler != nullptr) note_handler(fmt::format(format, std::forward<Args>(args)...));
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
