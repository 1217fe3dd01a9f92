// Messages between the emulated processes of one host. Each is a temporary file until it is read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meshc::emulator {

/// Each `tag` is used once from one rank to another.
void send_message(const std::string& tag, int from, int to, std::string_view text);
/// Nothing if it has not arrived.
std::optional<std::string> receive_message(const std::string& tag, int from, int to);

}  // namespace meshc::emulator
