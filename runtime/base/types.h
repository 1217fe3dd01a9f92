// Sizes of the element types.
#pragma once

#include <cstdint>

#include "runtime/base/program.h"

namespace meshc::runtime {

constexpr int64_t size_of(Type type) {
  switch (type) {
    case Type::u8:
      return 1;
    case Type::bf16:
    case Type::f16:
      return 2;
    case Type::i64:
      return 8;
    case Type::f32:
    case Type::i32:
      break;
  }
  return 4;
}

}  // namespace meshc::runtime
