#include "runtime/data/formats/formats.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>

#include "runtime/base/files/mapped_file.h"
#include "runtime/data/formats/tokenized.h"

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
  if (file.bytes().starts_with("ARROW1")) return Format::arrow;
  if (file.bytes().starts_with(TokenizedText::kSignature)) return Format::tokenized;
  static const std::map<std::string, Format> kByExtension{
      {".parquet", Format::parquet},  {".h5", Format::hdf5},
      {".hdf", Format::hdf5},         {".hdf5", Format::hdf5},
      {".arrow", Format::arrow},      {".feather", Format::arrow},
      {".jsonl", Format::json_lines}, {".ndjson", Format::json_lines},
      {".json", Format::json_lines},  {".csv", Format::csv},
      {".tsv", Format::csv},          {".npy", Format::npy},
      {".bin", Format::bare_tokens},  {".gz", Format::gzip}};
  return kByExtension.contains(extension) ? kByExtension.at(extension) : Format::unknown;
}

std::unique_ptr<Table> open_named_columns(const std::string& path) {
  switch (format_of(path)) {
    case Format::safetensors:
      return open_safetensors_table(path);
    case Format::parquet:
      return open_parquet(path);
    case Format::hdf5:
      return open_hdf5(path);
    case Format::arrow:
      return open_arrow(path);
    case Format::json_lines:
      return open_json_lines(path, path, {});
    default:
      return nullptr;
  }
}

}  // namespace meshc::runtime
