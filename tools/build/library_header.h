// The C header that goes with `--emit library`.
#pragma once

#include <filesystem>
#include <string>

namespace meshc {

/// That of libchat.so is chat.h, and its functions are chat_open and so on.
class LibraryHeader {
 public:
  /// Throws Failure if the header would replace a file that meshc has not written.
  explicit LibraryHeader(const std::filesystem::path& library);

  std::string text() const;

  std::filesystem::path path;
  std::string prefix;
};

}  // namespace meshc
