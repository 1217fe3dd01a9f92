// Floats whose precision is known only at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

enum class bf16 : uint16_t;
enum class f16 : uint16_t;

constexpr int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }
constexpr int64_t round_up(int64_t size, int64_t unit) { return parts_of(size, unit) * unit; }

inline constexpr int64_t kLineBytes = 64, kLineFloats = kLineBytes / sizeof(float);

/// A pointer, which stays null if it is. `Void` is void or const void.
template <class Void>
struct ElementsOf {
  template <class T>
  using Pointer = std::conditional_t<std::is_const_v<Void>, const T*, T*>;

  Void* data = nullptr;
  Precision precision = Precision::f32;

  operator ElementsOf<const void>() const
    requires(!std::is_const_v<Void>)
  {
    return {data, precision};
  }

  ElementsOf operator+(int64_t count) const {
    if (data == nullptr) return *this;
    return {as<std::byte>() + count * bytes_of(precision), precision};
  }

  template <class T>
  Pointer<T> as() const {
    return static_cast<Pointer<T>>(data);
  }

  /// Calls `use` with a pointer of the right type.
  template <class Use>
  void visit(Use use) const {
    if (precision == Precision::f32) return use(as<float>());
    precision == Precision::bf16 ? use(as<bf16>()) : use(as<f16>());
  }
};
using Elements = ElementsOf<void>;
using ConstElements = ElementsOf<const void>;

/// A batch of matrices whose rows are contiguous.
template <class Void>
struct MatricesOf {
  ElementsOf<Void> data;
  int64_t stride = 0, batch_stride = 0;

  MatricesOf<const void> read_only() const { return {data, stride, batch_stride}; }
  MatricesOf from(int64_t row, int64_t column = 0, int64_t entry = 0) const {
    return {data + (entry * batch_stride + row * stride + column), stride, batch_stride};
  }
};

/// Where sums go: to = sums + addend, rounded once. The addend may be null, or `to` itself.
struct Destination {
  MatricesOf<void> to;
  MatricesOf<const void> addend;

  Destination from(int64_t row, int64_t column = 0, int64_t entry = 0) const {
    return {to.from(row, column, entry), addend.from(row, column, entry)};
  }
};

/// A factor of a product as lines of `depth` terms: a's rows, or b's columns. One stride is 1.
struct Factor {
  ConstElements data;
  int64_t lines, depth;
  int64_t line_stride, depth_stride;

  Factor part(int64_t first_line, int64_t count) const {
    return {data + first_line * line_stride, count, depth, line_stride, depth_stride};
  }
  Factor moved(int64_t elements) const {
    return {data + elements, lines, depth, line_stride, depth_stride};
  }
  Factor transposed() const { return {data, depth, lines, depth_stride, line_stride}; }
};

}  // namespace meshc::kernels::cpu
