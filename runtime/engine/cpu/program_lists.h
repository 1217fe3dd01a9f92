// The lists that describe a program. Compiling them would be much of a small model's build, so
// the runtime holds them compiled.
#pragma once

#include "runtime/base/program.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a keyword, or nothing.
#define MESHC_PROGRAM_LISTS(linkage)                                 \
  linkage template class std::basic_string<char>;                    \
  linkage template class std::map<std::string, std::string>;         \
  linkage template class std::vector<int>;                           \
  linkage template class std::vector<int64_t>;                       \
  linkage template class std::vector<std::string>;                   \
  linkage template class std::vector<std::vector<int>>;              \
  linkage template class std::vector<std::vector<std::string>>;      \
  linkage template class std::vector<meshc::kernels::Attention>;     \
  linkage template class std::vector<meshc::kernels::Product>;       \
  linkage template class std::vector<meshc::runtime::ConfigEntry>;   \
  linkage template class std::vector<meshc::runtime::MeshDimension>; \
  linkage template class std::vector<meshc::runtime::TiedName>
// NOLINTEND(bugprone-macro-parentheses)
