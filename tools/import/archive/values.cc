#include "tools/import/archive/values.h"

#include <cstring>

#include "runtime/base/error.h"
#include "runtime/base/safetensors/dtype.h"

namespace meshc::importer {

std::string read_bytes(const Archive& archive, const Stored& stored) {
  const TensorMeta& meta = stored.meta;
  const int64_t width = runtime::find_dtype(meta.dtype)->bytes, count = meta.elements();
  if (count == 0) return "";
  std::string storage = archive.read(stored.entry);
  if (meta.is_contiguous()) {
    storage.erase(0, meta.offset * width).resize(count * width);
    return storage;
  }
  std::string bytes(count * width, '\0');
  for (int64_t i = 0; i < count; ++i) {
    int64_t at = meta.offset, rest = i;
    for (size_t axis = meta.sizes.size(); axis-- > 0; rest /= meta.sizes[axis])
      at += rest % meta.sizes[axis] * meta.strides[axis];
    std::memcpy(&bytes[i * width], &storage[at * width], width);
  }
  return bytes;
}

std::vector<float> read_floats(const Archive& archive, const Stored& stored) {
  const runtime::Dtype& dtype = *runtime::find_dtype(stored.meta.dtype);
  const std::string bytes = read_bytes(archive, stored);
  std::vector<float> values(stored.meta.elements());
  if (dtype.to_floats != nullptr) {
    dtype.to_floats(bytes.data(), std::ssize(values), values.data());
    return values;
  }
  constexpr int32_t kLargestExact = 1 << 24;
  for (size_t i = 0; i < values.size(); ++i) {
    int32_t integer = 0;
    dtype.to_ids(&bytes[i * dtype.bytes], 1, &integer);
    if (integer > kLargestExact || integer < -kLargestExact) {
      throw runtime::Error("'" + stored.name + "' in " + archive.path() +
                           " holds an integer beyond 2^24, which meshc cannot store; pass it as "
                           "an argument of forward");
    }
    values[i] = static_cast<float>(integer);
  }
  return values;
}

}  // namespace meshc::importer
