// Messages between the emulated processes of one host. Each is a temporary file until it is read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meshc::emulator {

/// Each `subject` is used once from one rank to another.
void post(const std::string& subject, int from, int to, std::string_view text);
/// Nothing if it has not arrived.
std::optional<std::string> collect(const std::string& subject, int from, int to);

}  // namespace meshc::emulator
