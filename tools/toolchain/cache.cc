#include "tools/toolchain/cache.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "tools/base/files.h"
#include "tools/toolchain/toolchain.h"

namespace fs = std::filesystem;

namespace meshc {

CacheEntry::CacheEntry(llvm::StringRef inputs) {
  const char* folder = std::getenv("MESHC_CACHE_DIR");
  if (folder == nullptr || *folder == 0) return;
  llvm::BLAKE3 hash;
  for (const std::string& library : ownLibraries()) {
    std::error_code absent;
    hash.update(library +
                std::to_string(fs::last_write_time(library, absent).time_since_epoch().count()));
  }
  hash.update(inputs);
  file = fs::path(folder) / llvm::toHex(hash.final(), /*LowerCase=*/true);
}

bool CacheEntry::fetch(const std::string& path) const {
  std::error_code absent;
  return !file.empty() && fs::copy_file(file, path, fs::copy_options::overwrite_existing, absent);
}

void CacheEntry::store(const std::string& path) const {
  if (file.empty()) return;
  const fs::path folder = fs::path(file).parent_path();
  std::error_code reportedBelow;
  fs::create_directories(folder, reportedBelow);
  // Another meshc may be reading the entry, so it appears whole.
  const ScratchFolder staging(folder);
  fs::copy_file(path, staging / "entry");
  fs::rename(staging / "entry", file);
}

}  // namespace meshc
