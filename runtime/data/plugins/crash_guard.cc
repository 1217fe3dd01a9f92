#include "runtime/data/plugins/crash_guard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace meshc::runtime {
namespace {

std::atomic<const CrashGuard*> active = nullptr;
/// The thread's own may have overflowed.
std::array<char, 1 << 16> handler_stack;

std::string message(const std::string& path, const char* what) {
  return fmt::format("error: {} is damaged: the HDF5 library {} it; copy or write it again\n", path,
                     what);
}

}  // namespace

CrashGuard::CrashGuard(const std::string& path, int64_t seconds)
    : crashed_(message(path, "crashed while reading")),
      stuck_(message(path, "never finished reading")),
      thread_(gettid()) {
  active = this;
  const stack_t stack{.ss_sp = handler_stack.data(), .ss_size = handler_stack.size()};
  sigaltstack(&stack, &old_stack_);
  struct sigaction action{};
  action.sa_handler = handle;
  action.sa_flags = SA_ONSTACK;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &old_actions_[i]);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGVTALRM;
  has_timer_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  const itimerspec limit{.it_value = {.tv_sec = seconds}};
  if (has_timer_) timer_settime(timer_, 0, &limit, nullptr);
}

CrashGuard::~CrashGuard() {
  if (has_timer_) timer_delete(timer_);
  restore_handlers();
  sigaltstack(&old_stack_, nullptr);
  active = nullptr;
}

void CrashGuard::restore_handlers() const {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &old_actions_[i], nullptr);
}

void CrashGuard::handle(int signal) {
  const CrashGuard* guard = active;
  if (guard == nullptr) return;
  if (signal != SIGVTALRM && gettid() != guard->thread_) {
    // Another thread's fault recurs, and then meets its usual handler.
    guard->restore_handlers();
    return;
  }
  const std::string& text = signal == SIGVTALRM ? guard->stuck_ : guard->crashed_;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  _exit(EXIT_FAILURE);
}

}  // namespace meshc::runtime
