// What a NumPy .npy file says of its array.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/base/files/mapped_file.h"
#include "runtime/data/formats/token_type.h"

namespace meshc::runtime {

struct NpyHeader {
  /// Refuses an array that is stored by columns.
  explicit NpyHeader(const MappedFile& file);

  /// Null unless the array holds little-endian integers.
  const TokenType* integers() const;

  size_t bytes;
  /// As the header spells them, such as "<u2" and "3, 4".
  std::string_view type, shape_text;
  std::vector<int64_t> shape;
};

}  // namespace meshc::runtime
