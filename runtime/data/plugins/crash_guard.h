// HDF5 trusts what it reads, so a damaged file can crash it or make it loop for ever.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <string>

namespace meshc::runtime {

/// While it lives, a crash of this thread, or its computing for over `seconds`, ends the process
/// with a message that names the file. Waiting for a disk does not count. One at a time.
class CrashGuard {
 public:
  CrashGuard(const std::string& path, int64_t seconds);
  CrashGuard(const CrashGuard&) = delete;
  CrashGuard& operator=(const CrashGuard&) = delete;
  ~CrashGuard();

 private:
  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGVTALRM};

  static void handle(int signal);
  void restore_handlers() const;

  // Composed beforehand, because a signal's handler may not allocate.
  std::string crashed_, stuck_;
  pid_t thread_;
  std::array<struct sigaction, kSignals.size()> old_actions_{};
  stack_t old_stack_{};
  timer_t timer_{};
  bool has_timer_ = false;
};

}  // namespace meshc::runtime
