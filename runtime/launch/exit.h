// How a rank exits when its job has failed. Nothing here waits for other threads, which may be
// stuck.
#pragma once

#include <string>

namespace meshc::runtime {

inline constexpr int kExitFailure = 1;

struct JobFailure {
  int status;
  std::string message;
};

void print_error(const std::string& message);
[[noreturn]] void exit_now(int status);

}  // namespace meshc::runtime
