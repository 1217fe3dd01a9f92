// An open file, closed with this object.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "runtime/base/error.h"

namespace meshc::runtime {

/// Throws "cannot ACTION PATH: REASON".
[[noreturn]] inline void fail_on_file(std::string_view action, const std::string& path,
                                      int error = errno) {
  throw Error("cannot " + std::string(action) + " " + path + ": " +
              std::generic_category().message(error));
}

class Descriptor {
 public:
  /// Takes what `open` returned. The other arguments describe its failure.
  Descriptor(int descriptor, std::string_view action, const std::string& path)
      : descriptor_(descriptor) {
    if (descriptor < 0) fail_on_file(action, path);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(descriptor_); }

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace meshc::runtime
