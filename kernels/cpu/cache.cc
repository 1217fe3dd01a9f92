#include "kernels/cpu/cache.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "kernels/cache.h"
#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

/// Calls `copy(entry, value)` with offsets in bytes, of which the first may be negative.
template <class Copy>
void for_each_entry(const CacheAccess& shape, const CachePlaces& places, Copy copy) {
  const int64_t bytes = shape.entry_bytes;
  parallel_for(shape.rows * shape.tokens * shape.heads, 1 + bytes / int64_t{sizeof(float)},
               [&](int64_t begin, int64_t end) {
                 for (int64_t value = begin; value < end; ++value)
                   copy(entry_for(shape, places, value) * bytes, value * bytes);
               });
}

}  // namespace

void cache_write(const CacheAccess& shape, const CachePlaces& places, void* cache,
                 const void* values) {
  for_each_entry(shape, places, [&](int64_t entry, int64_t value) {
    if (entry < 0) return;
    std::memcpy(static_cast<std::byte*>(cache) + entry,
                static_cast<const std::byte*>(values) + value, shape.entry_bytes);
  });
}

void cache_read(const CacheAccess& shape, const CachePlaces& places, const void* cache,
                void* values) {
  for_each_entry(shape, places, [&](int64_t entry, int64_t value) {
    std::byte* to = static_cast<std::byte*>(values) + value;
    if (entry < 0) {
      std::memset(to, 0, shape.entry_bytes);
    } else {
      std::memcpy(to, static_cast<const std::byte*>(cache) + entry, shape.entry_bytes);
    }
  });
}

void cached_attention(InstructionSet instructions, const CachedAttention& shape,
                      const CachedAttentionInputs& inputs, const CachedOperands& operands) {
  const auto attend = with_instruction_set(instructions, shape.precision,
                                           [](auto set) { return attend_to_cache<set()>; });
  // A head's tokens follow each other, because they read the same keys.
  const int64_t tasks = shape.rows * shape.heads * shape.tokens;
  const int64_t elements = shape.group * shape.entries * (shape.depth + shape.value_depth);
  parallel_for(tasks, 1 + elements / kMultiplyAddsPerElement, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t token = task % shape.tokens, head = task / shape.tokens % shape.heads,
                    row = task / shape.tokens / shape.heads;
      const int64_t first = ((row * shape.tokens + token) * shape.heads + head) * shape.group;
      for (int64_t member = 0; member < shape.group; ++member)
        attend(shape, inputs, operands, first + member);
    }
  });
}

}  // namespace meshc::kernels::cpu
