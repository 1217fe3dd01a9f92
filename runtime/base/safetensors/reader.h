// Reads a safetensors file in place.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "runtime/base/files/mapped_file.h"
#include "runtime/base/program.h"
#include "runtime/base/safetensors/dtype.h"

namespace meshc::runtime {

struct StoredTensor {
  std::string name;
  std::string dtype_name;
  const Dtype* dtype;  ///< Null for a type that is not read.
  std::vector<int64_t> shape;
  const char* data;

  /// Needs a `dtype`. In this order the product is known not to overflow.
  int64_t elements() const {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  /// The other members need a tensor that has passed `SafetensorsReader::require_kind`.
  void read(int64_t first, int64_t count, float* out) const {
    dtype->to_floats(data + first * dtype->bytes, count, out);
  }
  void read(int64_t first, int64_t count, int32_t* out) const {
    dtype->to_ids(data + first * dtype->bytes, count, out);
  }
  std::string text_at(int64_t index) const { return dtype->to_text(data + index * dtype->bytes); }
};

class SafetensorsReader {
 public:
  /// Checks the whole header, so that every tensor lies within the file.
  explicit SafetensorsReader(const std::string& path);

  const std::string& path() const { return file_.path(); }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  /// Sorted.
  std::vector<std::string> names() const;
  /// Null if there is none.
  const StoredTensor* find(const std::string& name) const;
  /// Throws unless the tensor holds floats, for `Type::f32`, or else integers.
  void require_kind(const StoredTensor& tensor, Type type) const;

 private:
  MappedFile file_;
  std::map<std::string, std::string> metadata_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace meshc::runtime
