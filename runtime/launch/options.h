// The flags that say how an executable's processes meet.
#pragma once

#include <string>

#include "runtime/base/world.h"

namespace meshc::runtime {

/// Text is empty where its flag was not given.
struct LaunchOptions {
  std::string backend, rendezvous;
  double timeout_seconds = kDefaultTimeoutSeconds;
  bool doctor = false;
};

}  // namespace meshc::runtime
