#include "tools/cli/crash.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <system_error>

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"

namespace meshc {
namespace {

constexpr size_t kLastWordsBytes = 4096;

/// `lastWords` is memory that the parent shares. Nothing here allocates, as memory may have run
/// out.
void abortWith(void* lastWords, const char* reason, bool /*wantsCrashReport*/) {
  std::strncpy(static_cast<char*>(lastWords), reason, kLastWordsBytes - 1);
  std::abort();
}

std::string describeSignal(int signal) {
  return signal == SIGKILL ? "it was killed, as happens when the machine runs out of memory"
                           : strsignal(signal);
}

}  // namespace

int runSupervised(llvm::function_ref<int()> work,
                  llvm::function_ref<int(const std::string&)> report) {
  void* lastWords =
      mmap(nullptr, kLastWordsBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  // A caller that ignores this signal would leave no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid(), child = lastWords == MAP_FAILED ? -1 : fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    llvm::install_fatal_error_handler(abortWith, lastWords);
    llvm::install_bad_alloc_error_handler(abortWith, lastWords);
    return work();
  }

  int status = 0;
  llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  // These are the user's doing, and the shell expects to see them.
  if (llvm::is_contained({SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}, signal)) std::raise(signal);
  const std::string reason = static_cast<const char*>(lastWords);
  return report(reason.empty() ? describeSignal(signal) : reason);
}

}  // namespace meshc
