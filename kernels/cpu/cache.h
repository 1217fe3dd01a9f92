// The kernels of decoding's caches. Their results do not depend on the number of threads.
#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

struct CachedOperands {
  const void *q, *k, *v;
  void* out;
  float* lse;
};

void cache_write(const CacheAccess& shape, const CachePlaces& places, void* cache,
                 const void* values);
void cache_read(const CacheAccess& shape, const CachePlaces& places, const void* cache,
                void* values);
void cached_attention(InstructionSet instructions, const CachedAttention& shape,
                      const CachedAttentionInputs& inputs, const CachedOperands& operands);

/// The vector code for one query.
template <InstructionSet>
void attend_to_cache(const CachedAttention& shape, const CachedAttentionInputs& inputs,
                     const CachedOperands& operands, int64_t query);

}  // namespace meshc::kernels::cpu
