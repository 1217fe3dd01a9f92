// One call of `Collectives`, as a value.
#pragma once

#include <cstdint>

#include "runtime/program.h"

namespace meshc::runtime::cuda {

struct Exchange {
  enum class Kind : uint8_t {
    all_reduce,
    all_gather,
    reduce_scatter,
    all_to_all,
    permute,
    send,
    recv
  };
  Kind kind;
  int group;
  Type type;
  const void* in;
  void* out;
  int64_t count;
  Reduction reduction = Reduction::sum;
  int source = 0, target = 0;
};

}  // namespace meshc::runtime::cuda
