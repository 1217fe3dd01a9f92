// A safetensors file is the size of its header, the header in JSON, and then the tensors' bytes.
#pragma once

#include <bit>
#include <cstdint>

namespace meshc::runtime {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

inline constexpr int64_t kHeaderSizeBytes = 8;
inline constexpr const char* kMetadataKey = "__metadata__";

/// Marks, in the metadata, the files that meshc wrote.
inline constexpr const char* kVersionKey = "meshc_format";
inline constexpr const char* kVersion = "1";

}  // namespace meshc::runtime
