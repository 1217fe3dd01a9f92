#include "runtime/data/text/helper.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

void write_whole(const std::filesystem::path& path, std::string_view text) {
  if (!(std::ofstream(path) << text << std::flush)) fail_on_file("write", path);
}

/// Its standard input and output are `channel`.
pid_t start_python(const std::string& script, const std::string& request, int channel, int errors) {
  const char* chosen = std::getenv("MESHC_PYTHON");
  const char* python = chosen != nullptr && *chosen != 0 ? chosen : "python3";
  const std::array<const char*, 7> words{python,          "-B",   "-X", "utf8", script.c_str(),
                                         request.c_str(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  pid_t process = 0;
  const int error = posix_spawnp(&process, python, &actions, nullptr,
                                 const_cast<char* const*>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(
        "text and CSV files need Python, but {} does not start: {}; set MESHC_PYTHON to a Python "
        "that has tokenizers and jinja2, or give ids",
        python, std::generic_category().message(error));
  }
  return process;
}

int wait_for(pid_t process) {
  int status = 0;
  while (::waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

int64_t processor_time(pid_t process) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

Helper::Helper(const nlohmann::json& request, const std::filesystem::path& folder)
    : errors_(::memfd_create("errors", MFD_CLOEXEC), "create", "a file for Python's errors") {
  for (const auto& [name, source] : helper_modules()) write_whole(folder / name, source);
  write_whole(folder / "request.json",
              request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  // Unlike a pipe, a socket can be written without a signal once its reader has gone.
  std::array<int, 2> ends{-1, -1};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_on_file("open", "a channel to Python");
  socket_ = std::make_unique<Descriptor>(ends[0], "open", "a socket");
  const Descriptor its_end(ends[1], "open", "a socket");
  process_ = start_python(folder / "helper.py", folder / "request.json", ends[1], errors_.get());
}

Helper::~Helper() {
  if (process_ == 0) return;
  ::kill(process_, SIGKILL);
  wait_for(process_);
}

void Helper::write_line(std::string_view line) const {
  const std::string whole = std::string(line) + '\n';
  for (std::string_view left = whole; !left.empty();) {
    const ssize_t count = ::send(socket_->get(), left.data(), left.size(), MSG_NOSIGNAL);
    // Reading then tells why it has ended.
    if (count < 0 && errno != EINTR) return;
    left.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::optional<std::string> Helper::read_line(const std::function<void()>& report_progress) {
  constexpr int kPauseMilliseconds = 100;
  std::array<char, 1 << 16> bytes;
  size_t end = unread_.find('\n');
  for (int64_t used = 0; end == std::string::npos;) {
    pollfd wanted{.fd = socket_->get(), .events = POLLIN};
    const bool has_spoken = ::poll(&wanted, 1, kPauseMilliseconds) > 0;
    const int64_t now = processor_time(process_);
    if (std::exchange(used, now) != now || has_spoken) report_progress();
    if (!has_spoken) continue;
    const ssize_t count = ::read(socket_->get(), bytes.data(), bytes.size());
    if (count <= 0) {
      confirm_success();
      return std::nullopt;
    }
    unread_.append(bytes.data(), count);
    end = unread_.find('\n', unread_.size() - count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void Helper::confirm_success() {
  const int status = wait_for(std::exchange(process_, 0));
  if (WIFSIGNALED(status)) {
    fail("the process that tokenizes was ended by signal {}, as when memory runs out",
         WTERMSIG(status));
  }
  if (WEXITSTATUS(status) == 0) return;
  std::string errors(1 << 16, 0);
  errors.resize(std::max<ssize_t>(::pread(errors_.get(), errors.data(), errors.size(), 0), 0));
  if (errors.empty())
    fail("Python exited with {} and said nothing; check MESHC_PYTHON", WEXITSTATUS(status));
  fail("{}", errors.substr(0, errors.find_last_not_of('\n') + 1));
}

void run_helper(const nlohmann::json& request, const CacheWork& work,
                const std::function<void(const std::string&)>& take) {
  Helper helper(request, work.folder());
  while (const auto line = helper.read_line([&] { work.report_progress(); })) take(*line);
}

}  // namespace meshc::runtime
