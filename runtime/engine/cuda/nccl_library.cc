#include "runtime/engine/cuda/nccl_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "runtime/base/messages.h"
#include "runtime/engine/cuda/oldest_nccl.h"
#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {
namespace {

int version_of(void* library) {
  int version = 0;
  reinterpret_cast<decltype(&ncclGetVersion)>(nccl_symbol(library, "ncclGetVersion"))(&version);
  return version;
}

}  // namespace

void* load_nccl() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW);
  if (library == nullptr) {
    fail(
        "this job's GPUs need NCCL, which cannot be loaded: {}; install NCCL {} or later, and put "
        "its folder in LD_LIBRARY_PATH",
        dlerror(), dotted_version(MESHC_OLDEST_NCCL));
  }
  // It may be older than the header that the program was built with.
  if (const int version = version_of(library); version < MESHC_OLDEST_NCCL) {
    fail(
        "this executable needs NCCL {} or later, and has loaded NCCL {}; install a newer one, and "
        "put its folder first in LD_LIBRARY_PATH",
        dotted_version(MESHC_OLDEST_NCCL), dotted_version(version));
  }
  return library;
}

void* nccl_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail("NCCL is incomplete: {}; install it again", dlerror());
  return symbol;
}

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

std::string nccl_version() { return dotted_version(version_of(nccl().library)); }

/// Any other spelling counts as off, which is safe whatever NCCL makes of it.
bool nccl_orders_launches() {
  const char* value = std::getenv(kImplicitLaunchOrder);
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace meshc::runtime::cuda
