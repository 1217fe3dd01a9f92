#include "runtime/data/plugins/lzf.h"

#include <cstdint>
#include <cstring>
#include <span>

namespace meshc::runtime {
namespace {

constexpr H5Z_filter_t kLzf = 32000;

/// Returns how many bytes the data stands for, or 0 if it is damaged. `out` may be null.
///
/// A control byte below 32 precedes one more than that many literal bytes. Any other repeats
/// earlier output: its top 3 bits start the length, and the rest the distance.
size_t expand(std::span<const uint8_t> in, uint8_t* out) {
  size_t size = 0;
  for (size_t at = 0; at < in.size();) {
    const size_t control = in[at++];
    if (control < 32) {
      const size_t length = control + 1;
      if (length > in.size() - at) return 0;
      if (out != nullptr) std::memcpy(out + size, &in[at], length);
      at += length;
      size += length;
      continue;
    }
    const bool is_long = control >> 5 == 7;
    if (in.size() - at < (is_long ? 2U : 1U)) return 0;
    const size_t length = 2 + (control >> 5) + (is_long ? in[at++] : 0);
    const size_t distance = 1 + ((control & 31) << 8) + in[at++];
    if (distance > size) return 0;
    // The copy may overlap itself.
    for (size_t i = size; out != nullptr && i < size + length; ++i) out[i] = out[i - distance];
    size += length;
  }
  return size;
}

size_t filter(unsigned flags, size_t /*setting_count*/, const unsigned* /*settings*/, size_t bytes,
              size_t* room, void** buffer) {
  const std::span in(static_cast<const uint8_t*>(*buffer), bytes);
  const size_t size = (flags & H5Z_FLAG_REVERSE) != 0 ? expand(in, nullptr) : 0;
  void* out = size == 0 ? nullptr : H5allocate_memory(size, false);
  if (out == nullptr) return 0;
  expand(in, static_cast<uint8_t*>(out));
  H5free_memory(*buffer);
  *buffer = out;
  return *room = size;
}

}  // namespace

herr_t register_lzf() {
  const H5Z_class2_t description{.version = H5Z_CLASS_T_VERS,
                                 .id = kLzf,
                                 .decoder_present = 1,
                                 .name = "lzf",
                                 .filter = filter};
  return H5Zregister(&description);
}

}  // namespace meshc::runtime
