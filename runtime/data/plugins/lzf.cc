#include "runtime/data/plugins/lzf.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

// The library's decoder, embedded as its author advises, so that a bundle can carry it.
#include <liblzf/lzf_d.c>  // NOLINT(bugprone-suspicious-include)

namespace meshc::runtime {
namespace {

constexpr H5Z_filter_t kLzf = 32000;

/// Replaces `*buffer`, and returns its new size; 0 if the data is damaged. A damaged file may claim
/// any size, so the room is doubled until it suffices.
size_t filter(unsigned flags, size_t /*setting_count*/, const unsigned* /*settings*/, size_t bytes,
              size_t* room, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || bytes == 0) return 0;
  for (size_t tried = 4 * bytes;; tried *= 2) {
    const auto capacity = static_cast<unsigned>(std::min<size_t>(tried, UINT_MAX));
    void* out = H5allocate_memory(capacity, false);
    if (out == nullptr) return 0;
    if (const size_t size = lzf_decompress(*buffer, bytes, out, capacity); size > 0) {
      H5free_memory(std::exchange(*buffer, out));
      *room = capacity;
      return size;
    }
    const bool needs_room = errno == E2BIG && capacity < UINT_MAX;
    H5free_memory(out);
    if (!needs_room) return 0;
  }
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
