// zlib is loaded on use, so that building an executable needs neither it nor its header.
#include "runtime/data/text/gunzip.h"

#include <dlfcn.h>

#include <memory>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

template <class Function>
Function* from_zlib(const char* name, const std::string& path) {
  void* library = dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) {
    fail("{} is gzipped, but zlib does not load: {}; install it, or run gunzip", path, dlerror());
  }
  return reinterpret_cast<Function*>(function);
}

}  // namespace

void gunzip(const std::string& from, const std::string& to, const std::function<void()>& progress) {
  constexpr unsigned kChunkBytes = 1 << 20;
  const auto gzopen = from_zlib<void*(const char*, const char*)>("gzopen", from);
  const auto gzread = from_zlib<int(void*, void*, unsigned)>("gzread", from);
  const auto gzerror = from_zlib<const char*(void*, int*)>("gzerror", from);
  const std::unique_ptr<void, int (*)(void*)> in(gzopen(from.c_str(), "rbe"),
                                                 from_zlib<int(void*)>("gzclose", from));
  if (!in) fail_on_file("read", from);
  AtomicFile out(to);
  std::string chunk(kChunkBytes, 0);
  int64_t written = 0;
  for (int count = 0; (count = gzread(in.get(), chunk.data(), kChunkBytes)) > 0; written += count) {
    out.write_at(written, std::string_view(chunk).substr(0, count));
    progress();
  }
  int code = 0;
  const char* reason = gzerror(in.get(), &code);
  if (code != 0) fail("{} is truncated or damaged ({}); fetch it again", from, reason);
  out.sync();
  out.publish();
}

}  // namespace meshc::runtime
