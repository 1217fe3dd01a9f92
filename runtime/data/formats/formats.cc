#include "runtime/data/formats/formats.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

Format format_of(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".safetensors") return Format::safetensors;
  if (extension == ".txt") return Format::text;
  if (extension == ".idx") return Format::megatron;
  const MappedFile file(path);
  if (file.bytes().starts_with("PAR1")) return Format::parquet;
  if (file.bytes().starts_with("\x89HDF\r\n\x1a\n")) return Format::hdf5;
  if (extension == ".parquet") return Format::parquet;
  if (extension == ".h5" || extension == ".hdf" || extension == ".hdf5") return Format::hdf5;
  if (extension == ".bin") {
    fail("{} has no {} beside it, which says what its tokens are", path, megatron_companion(path));
  }
  return Format::unknown;
}

}  // namespace meshc::runtime
