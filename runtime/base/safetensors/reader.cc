#include "runtime/base/safetensors/reader.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "runtime/base/files/json.h"
#include "runtime/base/messages.h"
#include "runtime/base/safetensors/format.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;
/// Where a tensor begins and ends, in the bytes after the header.
using Extent = std::pair<int64_t, int64_t>;

constexpr uint64_t kMostHeaderBytes = 100'000'000;

std::string_view header_of(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.size() < kHeaderSizeBytes) {
    fail("{} is truncated: it has only {} bytes", file.path(), bytes.size());
  }
  uint64_t size = 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size > kMostHeaderBytes) {
    fail("{} is not a safetensors file, or its header of {} bytes is over the limit of 100 MB",
         file.path(), size);
  }
  if (size > bytes.size() - kHeaderSizeBytes) {
    fail("{} is truncated: it has {} bytes, and its header alone takes {}", file.path(),
         bytes.size(), kHeaderSizeBytes + size);
  }
  return bytes.substr(kHeaderSizeBytes, size);
}

void check_version(const Json& metadata, const std::string& path) {
  const auto version = metadata.find(kVersionKey);
  if (version != metadata.end() && *version != kVersion) {
    fail("{} has meshc format {}, and this executable reads format {}; rebuild with a newer meshc",
         path, version->dump(), kVersion);
  }
}

std::vector<int64_t> sizes_at(const Json& entry, const char* key, const std::string& subject) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail("{} has no valid \"{}\"", subject, key);
  }
  return list->get<std::vector<int64_t>>();
}

int64_t bytes_of(const StoredTensor& tensor, const std::string& subject) {
  int64_t bytes = tensor.dtype->bytes;
  for (const int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) fail("{} has a shape that overflows", subject);
  }
  return bytes;
}

std::pair<StoredTensor, Extent> parse_tensor(const std::string& name, const Json& entry,
                                             std::string_view data, const std::string& path) {
  const std::string subject = fmt::format("{}: tensor '{}'", path, name);
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail("{} has no valid \"dtype\"", subject);
  const std::vector<int64_t> offsets = sizes_at(entry, "data_offsets", subject);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("{} has no valid \"data_offsets\"", subject);
  }
  if (offsets[1] > std::ssize(data)) {
    fail("{} is truncated: tensor '{}' ends {} bytes past the end of the file", path, name,
         offsets[1] - std::ssize(data));
  }
  const auto& dtype_name = dtype->get_ref<const std::string&>();
  StoredTensor tensor{.name = name,
                      .dtype_name = dtype_name,
                      .dtype = find_dtype(dtype_name),
                      .shape = sizes_at(entry, "shape", subject),
                      .data = data.data() + offsets[0]};
  if (tensor.dtype != nullptr && bytes_of(tensor, subject) != offsets[1] - offsets[0]) {
    fail("{} has {} bytes, but {} of shape [{}] takes {}", subject, offsets[1] - offsets[0],
         dtype_name, fmt::join(tensor.shape, ", "), bytes_of(tensor, subject));
  }
  return {std::move(tensor), Extent{offsets[0], offsets[1]}};
}

/// The format gives every byte to exactly one tensor.
void check_coverage(std::vector<Extent> extents, int64_t size, const std::string& path) {
  extents.emplace_back(size, size);
  std::ranges::sort(extents);
  int64_t covered = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != covered) {
      fail("{} is damaged: byte {} of its data belongs to {}", path, std::min(begin, covered),
           begin < covered ? "two tensors" : "no tensor");
    }
    covered = end;
  }
}

}  // namespace

SafetensorsReader::SafetensorsReader(const std::string& path) : file_(path) {
  const std::string_view text = header_of(file_);
  const std::string_view data = file_.bytes().substr(kHeaderSizeBytes + text.size());
  Json header = parse_json_object(text, "the safetensors header of " + path);
  check_version(header[kMetadataKey], path);
  for (const auto& entry : header[kMetadataKey].items()) {
    if (entry.value().is_string()) metadata_[entry.key()] = entry.value().get<std::string>();
  }
  header.erase(kMetadataKey);
  std::vector<Extent> extents;
  for (const auto& entry : header.items()) {
    auto [tensor, extent] = parse_tensor(entry.key(), entry.value(), data, path);
    tensors_.emplace(entry.key(), std::move(tensor));
    extents.push_back(extent);
  }
  check_coverage(std::move(extents), std::ssize(data), path);
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  return names;
}

const StoredTensor* SafetensorsReader::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void SafetensorsReader::require_kind(const StoredTensor& tensor, Type type) const {
  const bool wants_floats = type == Type::f32;
  if (tensor.dtype == nullptr || (tensor.dtype->to_floats != nullptr) != wants_floats) {
    fail("{}: tensor '{}' has type {}, but the model needs {}", path(), tensor.name,
         tensor.dtype_name, wants_floats ? "floats (F32, F16, BF16 or F64)" : "integers");
  }
}

}  // namespace meshc::runtime
