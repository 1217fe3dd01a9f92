// Several strings in one message between processes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshc::runtime {

/// Strings of any bytes as one string, and back. `unpack` drops a last one that is cut short.
std::string pack(const std::vector<std::string>& fields);
std::vector<std::string> unpack(std::string_view bytes);

}  // namespace meshc::runtime
