#include "runtime/base/files/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <utility>

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/paths.h"

namespace meshc::runtime {
namespace {

std::string replaceable_file(const std::string& path) {
  check_not_protected(path);
  if (is_stream(path)) throw Error("cannot write " + path + ": this output needs a regular file");
  return destination_of(path);
}

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

/// Hidden, so that a reader of the folder skips it.
std::string temporary_beside(const std::string& path) {
  return folder_of(path) + "/.meshc-" + std::to_string(std::random_device()()) + ".tmp";
}

}  // namespace

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      destination_(replaceable_file(path_)),
      temporary_(temporary_beside(destination_)),
      owns_temporary_(true),
      file_(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), "write",
            path_) {
  // A private file stays private.
  struct stat old{};
  if (::stat(destination_.c_str(), &old) == 0)
    ::fchmod(file_.get(), (old.st_mode & 0777) | S_IWUSR);
}

AtomicFile::AtomicFile(std::string path, const std::string& temporary_name)
    : path_(std::move(path)),
      destination_(destination_of(path_)),
      temporary_(folder_of(destination_) + "/" + temporary_name),
      owns_temporary_(false),
      file_(::open(temporary_.c_str(), O_WRONLY | O_CLOEXEC), "write",
            path_ + ", whose folder all ranks must share") {}

AtomicFile::~AtomicFile() {
  if (!owns_temporary_) return;
  ::unlink(temporary_.c_str());
  DiskProgress::report();
}

std::string AtomicFile::temporary_name() const {
  return std::filesystem::path(temporary_).filename();
}

void AtomicFile::resize(int64_t bytes) const {
  if (::ftruncate(file_.get(), bytes) != 0) fail_on_file("write", path_);
  DiskProgress::report();
}

void AtomicFile::write_at(int64_t position, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(::pwrite(file_.get(), bytes.data(), bytes.size(), position));
    if (written < 0) fail_on_file("write", path_);
    bytes.remove_prefix(written);
    position += written;
  }
}

void AtomicFile::sync() const {
  if (::fsync(file_.get()) != 0) fail_on_file("write", path_);
  DiskProgress::report();
}

void AtomicFile::sync_in_parts(int64_t bytes) const {
  // Peers hear of no progress during a sync, so none may have more to do.
  constexpr int64_t kBytesBetweenSyncs = 32 << 20;
  constexpr unsigned kWriteAndWait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  for (int64_t first = 0; first + kBytesBetweenSyncs < bytes; first += kBytesBetweenSyncs) {
    if (::sync_file_range(file_.get(), first, kBytesBetweenSyncs, kWriteAndWait) != 0 &&
        errno != ENOSYS)
      fail_on_file("write", path_);
    DiskProgress::report();
  }
  sync();
}

void AtomicFile::publish() {
  if (::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_on_file("replace", path_);
  owns_temporary_ = false;
  DiskProgress::report();
  sync_folder(folder_of(destination_));
}

}  // namespace meshc::runtime
