#include "runtime/base/safetensors/layout.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <nlohmann/json.hpp>

#include "runtime/base/safetensors/format.h"
#include "runtime/base/types.h"

namespace meshc::runtime {
namespace {

/// In the order of `Type`.
constexpr std::array kDtypeNames{"F32", "BF16", "F16", "I32", "I64", "U8"};

}  // namespace

SafetensorsLayout::SafetensorsLayout(const std::map<std::string, std::vector<int64_t>>& shapes,
                                     const std::map<std::string, Type>& types,
                                     const std::map<std::string, std::string>& metadata) {
  nlohmann::json header;
  // from_pretrained refuses a file that names no framework.
  header[kMetadataKey] = {{"format", "pt"}, {kVersionKey, kVersion}};
  for (const auto& [key, value] : metadata) header[kMetadataKey][key] = value;
  const auto type_of = [&](const std::string& name) {
    return types.contains(name) ? types.at(name) : Type::f32;
  };
  // Wide elements come first, so that all are aligned.
  std::vector<std::pair<std::string, std::vector<int64_t>>> tensors(shapes.begin(), shapes.end());
  std::ranges::stable_partition(tensors,
                                [&](const auto& t) { return type_of(t.first) == Type::i64; });
  for (const auto& [name, shape] : tensors) {
    const Type type = type_of(name);
    int64_t bytes = size_of(type);
    for (const int64_t size : shape) bytes *= size;
    header[name] = {{"dtype", kDtypeNames.at(static_cast<size_t>(type))},
                    {"shape", shape},
                    {"data_offsets", {data_bytes_, data_bytes_ + bytes}}};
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
