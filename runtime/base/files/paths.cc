#include "runtime/base/files/paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "runtime/base/files/descriptor.h"
#include "runtime/base/files/disk_progress.h"

namespace meshc::runtime {

namespace fs = std::filesystem;

std::string resolve(const std::string& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail_on_file("write", path, error.value());
  // weakly_canonical stops at a link whose target does not exist.
  const fs::path target = fs::read_symlink(resolved, error);
  return error ? resolved.string() : resolve(resolved.parent_path() / target);
}

std::string destination_of(const std::string& path) {
  const fs::path given = fs::absolute(path);
  const std::string folder = resolve(given.parent_path());
  // These links, such as /dev/fd/3, stand for files that the job was handed open.
  if (folder == "/dev" || folder.starts_with("/proc/")) return resolve(path);
  return fs::path(folder) / given.filename();
}

bool is_linked(const std::string& path) {
  struct stat status{};
  if (::lstat(destination_of(path).c_str(), &status) != 0) return false;
  return S_ISLNK(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink > 1);
}

bool would_change(const std::string& path, const std::string& input) {
  // This also refuses a loop of links.
  if (!same_file(path, input)) return false;
  if (!is_linked(path)) return true;
  const fs::path replaced = destination_of(path);
  for (fs::path name = destination_of(input);;) {
    if (name.filename() == replaced.filename() &&
        same_file(name.parent_path(), replaced.parent_path())) {
      return true;
    }
    if (!fs::is_symlink(name)) return false;
    name = destination_of(name.parent_path() / fs::read_symlink(name));
  }
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  if (fs::exists(a, error) || fs::exists(b, error)) return fs::equivalent(a, b, error);
  return resolve(a) == resolve(b);
}

int standard_descriptor(const std::string& path) {
  struct stat named{};
  if (::stat(path.c_str(), &named) != 0) return -1;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat open{};
    if (::fstat(descriptor, &open) == 0 && open.st_dev == named.st_dev &&
        open.st_ino == named.st_ino) {
      return descriptor;
    }
  }
  return -1;
}

bool is_stream(const std::string& path) {
  std::error_code error;
  return fs::is_other(path, error) || standard_descriptor(path) >= 0;
}

void check_not_protected(const std::string& path) {
  if (standard_descriptor(path) >= 0) return;
  // Stores keep their files read-only, and a link to one is only replaced.
  const int needed = !is_stream(path) && is_linked(path) ? F_OK : W_OK;
  if (::access(path.c_str(), needed) != 0 && errno != ENOENT) fail_on_file("write", path);
  if (path.ends_with('/') || fs::is_directory(path)) fail_on_file("write", path, EISDIR);
}

void sync_folder(const std::string& path) {
  const Descriptor folder(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "open", path);
  if (::fsync(folder.get()) != 0 && errno != EINVAL) fail_on_file("write", path);
  DiskProgress::report();
}

}  // namespace meshc::runtime
