#include "runtime/base/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstddef>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "runtime/base/files/descriptor.h"
#include "runtime/base/files/lfs.h"

namespace meshc::runtime {
namespace {

/// A missing file is an `Error`, like a damaged one. Any other failure, such as a lack of rights or
/// memory, says nothing about the file, and is a `std::system_error`.
[[noreturn]] void fail_to_read(const std::string& path, int error = errno) {
  if (error == ENOENT || error == ENOTDIR) fail_on_file("read", path, error);
  throw std::system_error(error, std::generic_category(), "cannot read " + path);
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int opened = ::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (opened < 0) fail_to_read(path_);
  const Descriptor file(opened, "read", path_);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail_to_read(path_);
  if (!S_ISREG(status.st_mode)) throw Error("cannot read " + path_ + ": it is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) {
    throw std::system_error(
        ENOMEM, std::generic_category(),
        "cannot map " + path_ + ", which takes addresses but no memory; raise `ulimit -v`");
  }
  if (address == MAP_FAILED) fail_to_read(path_);
  bytes_ = {static_cast<const char*>(address), size};
  if (is_lfs_pointer(bytes_)) {
    ::munmap(address, size);
    // Not an `Error`, for the file itself may well be whole.
    throw std::runtime_error(describe_lfs_pointer(path_));
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string read_small_file(const std::string& path) {
  constexpr size_t kMostBytes = 16 << 20;
  const MappedFile file(path);
  if (file.bytes().size() > kMostBytes) throw Error(path + " is over the limit of 16 MiB");
  return std::string(file.bytes());
}

}  // namespace meshc::runtime
