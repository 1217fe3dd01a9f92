// The element types of safetensors files, and their conversion to a device's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace meshc::runtime {

/// The functions take elements at any alignment. A type has `to_floats` or `to_ids`, never both.
struct Dtype {
  std::string_view name;
  int64_t bytes;
  void (*to_floats)(const char* elements, int64_t count, float* out);
  /// A value outside i32 becomes the least i32, which is no valid id.
  void (*to_ids)(const char* elements, int64_t count, int32_t* out);
  std::string (*to_text)(const char* element);
};

/// Null for a type that is not read.
const Dtype* find_dtype(std::string_view name);

}  // namespace meshc::runtime
