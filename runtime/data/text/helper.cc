#include "runtime/data/text/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

void write_whole(const std::filesystem::path& path, std::string_view text) {
  if (!(std::ofstream(path) << text << std::flush)) fail_on_file("write", path);
}

/// Its standard output goes to `output`, and its standard error to the file `errors`.
pid_t start_python(const std::string& script, const std::string& request, int output,
                   const std::string& errors) {
  const char* chosen = std::getenv("MESHC_PYTHON");
  const char* python = chosen != nullptr && *chosen != 0 ? chosen : "python3";
  const std::array<const char*, 7> words{python,          "-B",   "-X", "utf8", script.c_str(),
                                         request.c_str(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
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

int64_t processor_time(pid_t process) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// Only a helper that computes or prints keeps the ranks waiting, so that one which is stuck does
/// not hang the job.
void follow(pid_t process, int output, const CacheWork& work,
            const std::function<void(const std::string&)>& take) {
  constexpr int kPauseMilliseconds = 100;
  std::string line;
  std::array<char, 4096> bytes{};
  for (int64_t used = 0;;) {
    pollfd wanted{.fd = output, .events = POLLIN};
    const bool has_spoken = ::poll(&wanted, 1, kPauseMilliseconds) > 0;
    const int64_t now = processor_time(process);
    if (std::exchange(used, now) != now || has_spoken) work.report_progress();
    if (!has_spoken) continue;
    const ssize_t count = ::read(output, bytes.data(), bytes.size());
    if (count <= 0) return;
    for (const char letter : std::string_view(bytes.data(), count)) {
      if (letter == '\n') {
        take(std::exchange(line, ""));
      } else {
        line += letter;
      }
    }
  }
}

}  // namespace

void run_helper(const nlohmann::json& request, const CacheWork& work,
                const std::function<void(const std::string&)>& take) {
  const std::filesystem::path& folder = work.folder();
  for (const auto& [name, source] : helper_modules()) write_whole(folder / name, source);
  write_whole(folder / "request.json",
              request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::array<int, 2> ends{-1, -1};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file("open", "a pipe");
  const Descriptor output(ends[0], "open", "a pipe");
  std::optional<Descriptor> its_end(std::in_place, ends[1], "open", "a pipe");
  const pid_t process =
      start_python(folder / "helper.py", folder / "request.json", ends[1], folder / "errors");
  its_end.reset();
  follow(process, output.get(), work, take);
  int status = 0;
  while (::waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) {
    fail("the process that tokenizes was ended by signal {}, as when memory runs out",
         WTERMSIG(status));
  }
  if (WEXITSTATUS(status) == 0) return;
  const std::string errors = read_small_file(folder / "errors");
  if (errors.empty())
    fail("Python exited with {} and said nothing; check MESHC_PYTHON", WEXITSTATUS(status));
  fail("{}", errors.substr(0, errors.find_last_not_of('\n') + 1));
}

}  // namespace meshc::runtime
