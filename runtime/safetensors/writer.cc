#include "runtime/safetensors/writer.h"

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime/safetensors/format.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr size_t kDataAlignment = 8;

template <class T>
std::string_view bytes_of(const T* values, int64_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace

SafetensorsWriter::SafetensorsWriter(const AtomicFile& file,
                                     const std::map<std::string, std::vector<int64_t>>& shapes)
    : file_(&file) {
  nlohmann::json header;
  // from_pretrained refuses a file that names no framework.
  header[kMetadataKey] = {{"format", "pt"}, {kVersionKey, kVersion}};
  int64_t offset = 0;
  for (const auto& [name, shape] : shapes) {
    int64_t bytes = kFloatBytes;
    for (const int64_t size : shape) bytes *= size;
    header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {offset, offset + bytes}}};
    offsets_.emplace(name, offset);
    offset += bytes;
  }
  std::string text = header.dump();
  text.resize((text.size() + kDataAlignment - 1) / kDataAlignment * kDataAlignment, ' ');
  const int64_t size = std::ssize(text);
  file.write_at(0, bytes_of(&size, 1));
  file.write_at(kHeaderSizeBytes, text);
  data_begin_ = kHeaderSizeBytes + size;
}

void SafetensorsWriter::write(const std::string& name, int64_t first, int64_t count,
                              const float* values) const {
  file_->write_at(data_begin_ + offsets_.at(name) + first * kFloatBytes, bytes_of(values, count));
}

}  // namespace meshc::runtime
