// How a rank ends when its job has failed. Nothing here waits for other threads, which may be
// stuck.
#pragma once

#include <string>

namespace meshc::runtime {

inline constexpr int kFault = 1;

void print_error(const std::string& message);
[[noreturn]] void end_process(int status);

}  // namespace meshc::runtime
