#include "runtime/launch/exit.h"

#include <poll.h>
#include <unistd.h>

namespace meshc::runtime {

void print_error(const std::string& message) {
  // A pipe that nobody reads must not keep the process alive, nor may a lock on stderr.
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, /*timeout=*/1000) != 0) {
    const std::string line = "error: " + message + "\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  }
}

void exit_now(int status) { _exit(status); }

}  // namespace meshc::runtime
