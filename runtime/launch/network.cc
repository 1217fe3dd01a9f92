#include "runtime/launch/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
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
      const std::string address = address_text(entry->ifa_addr);
      if ((entry->ifa_flags & IFF_RUNNING) == 0 || address.starts_with("fe80")) continue;
      found.push_back({entry->ifa_name, address, (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
  }
  freeifaddrs(first);
  return found;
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
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host_name().c_str(), nullptr, &hints, &first) != 0) return outward[0].address;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> named(first, freeaddrinfo);
  for (const addrinfo* entry = named.get(); entry != nullptr; entry = entry->ai_next) {
    std::string address = address_text(entry->ai_addr);
    if (std::ranges::count(outward, address, &Interface::address) > 0) return address;
  }
  return outward[0].address;
}

}  // namespace meshc::runtime
