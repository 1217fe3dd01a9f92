// What the runtime throws.
#pragma once

#include <stdexcept>

namespace meshc::runtime {

/// A fault of the data, the flags or the machine. Its text names the cause and the remedy.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The command line is at fault.
struct UsageError : Error {
  using Error::Error;
};

}  // namespace meshc::runtime
