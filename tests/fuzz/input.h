// What the fuzzers share. tools/fuzz runs them.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace meshc::fuzz {

/// Each fuzzer defines this.
void parse(std::string_view input);

/// Returns `name`, a file in the working folder.
inline std::string write_file(const std::string& name, std::string_view bytes) {
  unlink(name.c_str());
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}

inline void expect(bool holds) {
  if (!holds) std::abort();
}

}  // namespace meshc::fuzz
