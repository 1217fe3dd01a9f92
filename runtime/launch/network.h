// This host's addresses, and TCP sockets that do not block. Addresses and ports are numeric text.
#pragma once

#include <optional>
#include <string>

namespace meshc::runtime {

struct Endpoint {
  std::string address, port;
};

std::string host_name();

/// The address of the first interface in GLOO_SOCKET_IFNAME, if that is set.
std::optional<std::string> chosen_address();
/// An address that other hosts can be expected to reach.
std::string outward_address();

/// Listens on a port that the system picks.
int listen_at(const std::string& address);
/// The connection may yet fail, which reading shows.
int start_connecting(const Endpoint& endpoint);
Endpoint local_endpoint(int socket);

}  // namespace meshc::runtime
