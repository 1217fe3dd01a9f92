#include "runtime/base/files/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/files/paths.h"

namespace meshc::runtime {
namespace {

/// So that what the link shares is neither cut nor added to.
void replace_link_by_copy(const std::string& path, int64_t kept_bytes) {
  AtomicFile copy(path);
  if (kept_bytes > 0) copy.write_at(0, MappedFile(path).bytes().substr(0, kept_bytes));
  copy.sync();
  copy.publish();
}

int open_log(const std::string& path, int64_t kept_bytes) {
  // Opening a standard stream anew would empty a file that the shell appends to.
  const int standard = standard_descriptor(path);
  if (standard >= 0) return ::fcntl(standard, F_DUPFD_CLOEXEC, 0);
  if (!is_stream(path) && is_linked(path)) replace_link_by_copy(path, kept_bytes);
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

}  // namespace

LogFile::LogFile(std::string path, int64_t kept_bytes)
    : path_(std::move(path)),
      file_(open_log(path_, kept_bytes), "write", path_),
      is_stream_(is_stream(path_)) {
  if (!is_stream_ && ::ftruncate(file_.get(), kept_bytes) != 0) fail_on_file("write", path_);
  DiskProgress::report();
}

void LogFile::prove_writable(const std::string& path) {
  if (::access(path.c_str(), F_OK) == 0 && (is_stream(path) || !is_linked(path))) {
    check_not_protected(path);
  } else {
    AtomicFile::prove_writable(path);
  }
}

void LogFile::append(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(file_.get(), text.data(), text.size()));
    if (written < 0) fail_on_file("write", path_);
    text.remove_prefix(written);
  }
}

void LogFile::sync() const {
  if (!is_stream_ && ::fsync(file_.get()) != 0) fail_on_file("write", path_);
  DiskProgress::report();
}

}  // namespace meshc::runtime
