#include "runtime/launch/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const Endpoint& endpoint, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(endpoint.address.c_str(), endpoint.port.c_str(), &hints, &found);
  return {status == 0 ? found : nullptr, freeaddrinfo};
}

Endpoint endpoint_of(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{}, port{};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {.address = host.data(), .port = port.data()};
}

struct Interface {
  std::string name, address;
  bool loopback;
};

/// Those that are up, with IPv4 first. An IPv6 address that is valid on one link only is left out.
std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  std::vector<Interface> found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const std::string address = endpoint_of(entry->ifa_addr).address;
      if ((entry->ifa_flags & IFF_RUNNING) == 0 || address.starts_with("fe80")) continue;
      found.push_back({entry->ifa_name, address, (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
  }
  freeifaddrs(first);
  return found;
}

/// Gives a socket on which `act` has succeeded, or is under way.
template <class Act>
int open_socket(const Endpoint& endpoint, const char* action, Act act) {
  const Addresses found = resolve(endpoint, AI_NUMERICHOST);
  if (!found) fail("cannot {} {}: it is not an address", action, endpoint.address);
  const int handle = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (handle >= 0 && (act(handle, *found) == 0 || errno == EINPROGRESS)) return handle;
  const int error = errno;
  close(handle);
  fail("cannot {} {}: {}", action, endpoint.address, std::strerror(error));
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<std::string> chosen_address() {
  const char* list = std::getenv("GLOO_SOCKET_IFNAME");
  if (list == nullptr || *list == '\0') return std::nullopt;
  const std::string name(list, std::strcspn(list, ","));
  std::vector<std::string> names;
  for (const Interface& interface : interfaces()) {
    if (interface.name == name) return interface.address;
    if (std::ranges::count(names, interface.name) == 0) names.push_back(interface.name);
  }
  fail("GLOO_SOCKET_IFNAME names '{}', but the interfaces that are up on {} are {}", name,
       host_name(), list_names(names));
}

// A host's own name often resolves to loopback, so it counts only if it names another interface.
std::string outward_address() {
  std::vector<Interface> outward = interfaces();
  std::erase_if(outward, [](const Interface& interface) { return interface.loopback; });
  if (outward.empty()) return "127.0.0.1";
  const Addresses named = resolve({.address = host_name(), .port = "0"}, 0);
  for (const addrinfo* entry = named.get(); entry != nullptr; entry = entry->ai_next) {
    std::string address = endpoint_of(entry->ai_addr).address;
    if (std::ranges::count(outward, address, &Interface::address) > 0) return address;
  }
  return outward[0].address;
}

int listen_at(const std::string& address) {
  return open_socket(
      {.address = address, .port = "0"}, "listen at", [](int handle, const addrinfo& at) {
        return bind(handle, at.ai_addr, at.ai_addrlen) != 0 ? -1 : listen(handle, SOMAXCONN);
      });
}

int start_connecting(const Endpoint& endpoint) {
  return open_socket(endpoint, "connect to", [](int handle, const addrinfo& to) {
    return connect(handle, to.ai_addr, to.ai_addrlen);
  });
}

Endpoint local_endpoint(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(reinterpret_cast<sockaddr*>(&address));
}

}  // namespace meshc::runtime
