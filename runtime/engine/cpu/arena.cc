#include "runtime/engine/cpu/arena.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "runtime/base/messages.h"

namespace meshc::runtime::cpu {

Arena::Arena(int64_t bytes) : bytes_(bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    fail(
        "cannot map a device's arena of {} bytes: {}; raise the limit on virtual "
        "memory (ulimit -v) or build with a smaller batch",
        bytes, std::strerror(errno));
  }
  // Only advice: a system without huge pages refuses it, and is merely slower.
  madvise(mapping, bytes, MADV_HUGEPAGE);
  data_ = static_cast<std::byte*>(mapping);
}

Arena::~Arena() { munmap(data_, bytes_); }

}  // namespace meshc::runtime::cpu
