// How to reach a job's coordinator. Rank 0 hands it out through MPI or a private folder.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>

namespace meshc::runtime {

struct CoordinatorAddress {
  std::string ip;
  uint16_t port = 0;
  /// Random. The coordinator sends the first, so that a rank tells nothing to whatever else may
  /// hold the port of a stale address; the rank answers with the second.
  std::string server_token, client_token;

  std::string text() const {
    return ip + " " + std::to_string(port) + " " + server_token + " " + client_token + "\n";
  }
  /// If `text` is cut short, the client token is empty.
  static CoordinatorAddress from_text(const std::string& text) {
    CoordinatorAddress read;
    std::istringstream words(text.ends_with('\n') ? text : "");
    words >> read.ip >> read.port >> read.server_token >> read.client_token;
    return read;
  }
};

}  // namespace meshc::runtime
