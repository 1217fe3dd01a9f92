#include "runtime/collectives/combine.h"

#include <cmath>
#include <stdexcept>
#include <type_traits>

namespace meshc::runtime {
namespace {

template <class T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  } else {
    return a + b;
  }
}

template <class T>
void combine_as(Reduction reduction, void* total, const void* term, int64_t count) {
  T* __restrict a = static_cast<T*>(total);
  const T* __restrict b = static_cast<const T*>(term);
  switch (reduction) {
    case Reduction::sum:
      for (int64_t i = 0; i < count; ++i) a[i] = add(a[i], b[i]);
      break;
    case Reduction::max:
      for (int64_t i = 0; i < count; ++i) a[i] = std::isnan(b[i]) || b[i] > a[i] ? b[i] : a[i];
      break;
    case Reduction::min:
      for (int64_t i = 0; i < count; ++i) a[i] = std::isnan(b[i]) || b[i] < a[i] ? b[i] : a[i];
      break;
  }
}

}  // namespace

void combine(Type type, Reduction reduction, void* total, const void* term, int64_t count) {
  switch (type) {
    case Type::f32:
      combine_as<float>(reduction, total, term, count);
      break;
    case Type::bf16:
    case Type::f16:
      throw std::logic_error("a CPU cannot reduce 16-bit floats");
    case Type::i32:
      combine_as<int32_t>(reduction, total, term, count);
      break;
    case Type::i64:
      combine_as<int64_t>(reduction, total, term, count);
      break;
    case Type::u8:
      combine_as<uint8_t>(reduction, total, term, count);
      break;
  }
}

}  // namespace meshc::runtime
