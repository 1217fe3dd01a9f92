// This host's name and addresses. Addresses are numeric text.
#pragma once

#include <optional>
#include <string>

namespace meshc::runtime {

std::string host_name();

/// The address of the first interface in GLOO_SOCKET_IFNAME, if that is set.
std::optional<std::string> chosen_address();
/// An address that other hosts can be expected to reach.
std::string outward_address();

}  // namespace meshc::runtime
