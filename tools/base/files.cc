#include "tools/base/files.h"

#include <dlfcn.h>

#include <fstream>

#include "llvm/Support/ConvertUTF.h"
#include "runtime/base/files/lfs.h"
#include "tools/base/diagnostics.h"

namespace fs = std::filesystem;

namespace meshc {

constexpr size_t kMaxTextBytes = size_t{16} << 20;

fs::path libraryFolder() {
  Dl_info own{};
  dladdr(&kMaxTextBytes, &own);
  return fs::canonical(own.dli_fname).parent_path();
}

fs::path sharedFolder() { return libraryFolder().parent_path() / "share/meshc"; }

ScratchFolder::ScratchFolder(const fs::path& parent) {
  std::string name = parent / ".meshc-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Failure{{"file", say("cannot write in {0}: {1}", parent.string(), std::strerror(errno))}};
  }
  path = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

void writeFile(const std::string& path, std::string_view contents) {
  std::ofstream out(path, std::ios::binary);
  if (!(out << contents << std::flush)) {
    throw Failure{{"file", say("cannot write {0}: {1}", path, std::strerror(errno))}};
  }
}

std::string readTextFile(const std::string& path, const std::string& code) {
  auto fail = [&](const std::string& message) {
    throw Failure{{.code = code, .message = message, .file = path}};
  };
  std::ifstream in(path, std::ios::binary);
  std::string text;
  char chunk[1 << 16];
  while (text.size() <= kMaxTextBytes && in.read(chunk, sizeof chunk).gcount() > 0)
    text.append(chunk, in.gcount());
  if (!in.is_open() || in.bad()) fail(say("cannot read {0}: {1}", path, std::strerror(errno)));
  if (text.size() > kMaxTextBytes)
    fail(say("{0} is over the limit of 16 MiB for a {1}", path, code));
  if (runtime::is_lfs_pointer(text)) fail(runtime::describe_lfs_pointer(path));
  if (llvm::hasUTF16ByteOrderMark(llvm::ArrayRef(text.data(), text.size()))) {
    fail(say("{0} is encoded as UTF-16; save it as UTF-8", path));
  }
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace meshc
