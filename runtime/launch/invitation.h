// How to reach a job's referee. Rank 0 hands it out through MPI or a private folder.
#pragma once

#include <sstream>
#include <string>

#include "runtime/launch/network.h"

namespace meshc::runtime {

struct Invitation {
  Endpoint endpoint;
  /// Random words. The referee says the first, so that a rank tells nothing to whatever else may
  /// hold the port of a stale invitation; the rank answers with the second.
  std::string greeting, password;

  std::string text() const {
    return endpoint.address + " " + endpoint.port + " " + greeting + " " + password + "\n";
  }
  /// If `text` is cut short, the password is empty.
  static Invitation from_text(const std::string& text) {
    Invitation read;
    std::istringstream words(text.ends_with('\n') ? text : "");
    words >> read.endpoint.address >> read.endpoint.port >> read.greeting >> read.password;
    return read;
  }
};

}  // namespace meshc::runtime
