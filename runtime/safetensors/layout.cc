#include "runtime/safetensors/layout.h"

#include <cstddef>
#include <nlohmann/json.hpp>

#include "runtime/safetensors/format.h"

namespace meshc::runtime {

SafetensorsLayout::SafetensorsLayout(const std::map<std::string, std::vector<int64_t>>& shapes) {
  nlohmann::json header;
  // from_pretrained refuses a file that names no framework.
  header[kMetadataKey] = {{"format", "pt"}, {kVersionKey, kVersion}};
  for (const auto& [name, shape] : shapes) {
    int64_t bytes = sizeof(float);
    for (const int64_t size : shape) bytes *= size;
    header[name] = {
        {"dtype", "F32"}, {"shape", shape}, {"data_offsets", {data_bytes_, data_bytes_ + bytes}}};
    offsets_.emplace(name, data_bytes_);
    data_bytes_ += bytes;
  }
  constexpr size_t kDataAlignment = 8;
  std::string text = header.dump();
  text.resize((text.size() + kDataAlignment - 1) / kDataAlignment * kDataAlignment, ' ');
  const int64_t size = std::ssize(text);
  head_ = std::string(reinterpret_cast<const char*>(&size), kHeaderSizeBytes) + text;
}

}  // namespace meshc::runtime
