// With MESHC_CACHE_DIR set, what the C++ compiler makes is kept there for later runs of this meshc.
#pragma once

#include <string>

#include "llvm/ADT/StringRef.h"

namespace meshc {

/// The file that is made from `inputs`, which must hold all that it depends on.
class CacheEntry {
 public:
  explicit CacheEntry(llvm::StringRef inputs);

  /// Copies it to `path`, if it is there.
  bool fetch(const std::string& path) const;
  void store(const std::string& path) const;

 private:
  std::string file;  ///< Empty without a cache.
};

}  // namespace meshc
