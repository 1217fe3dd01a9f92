#include "runtime/base/safetensors/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "kernels/halves.h"

namespace meshc::runtime {
namespace {

template <class Format>
struct Narrow {
  uint16_t bits;
};
struct Boolean {
  uint8_t bits;
};

template <class Number>
Number value_of(Number number) {
  return number;
}

template <class Format>
float value_of(Narrow<Format> number) {
  return Format::widen(number.bits);
}

int32_t value_of(Boolean boolean) { return boolean.bits != 0 ? 1 : 0; }

template <class Stored>
auto load(const char* elements, int64_t index) {
  Stored stored;
  std::memcpy(&stored, elements + index * sizeof stored, sizeof stored);
  return +value_of(stored);
}

template <class Stored>
void to_floats(const char* elements, int64_t count, float* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(load<Stored>(elements, i));
}

template <class Stored>
void to_ids(const char* elements, int64_t count, int32_t* out) {
  for (int64_t i = 0; i < count; ++i) {
    const auto id = load<Stored>(elements, i);
    out[i] =
        std::in_range<int32_t>(id) ? static_cast<int32_t>(id) : std::numeric_limits<int32_t>::min();
  }
}

template <class Stored>
std::string to_text(const char* element) {
  return fmt::to_string(load<Stored>(element, 0));
}

template <class Stored>
constexpr Dtype float_type(std::string_view name) {
  return {name, sizeof(Stored), to_floats<Stored>, nullptr, to_text<Stored>};
}

template <class Stored>
constexpr Dtype id_type(std::string_view name) {
  return {name, sizeof(Stored), nullptr, to_ids<Stored>, to_text<Stored>};
}

constexpr std::array kDtypes{float_type<float>("F32"),
                             float_type<Narrow<kernels::Half>>("F16"),
                             float_type<Narrow<kernels::BrainFloat>>("BF16"),
                             float_type<double>("F64"),
                             id_type<Boolean>("BOOL"),
                             id_type<int8_t>("I8"),
                             id_type<uint8_t>("U8"),
                             id_type<int16_t>("I16"),
                             id_type<uint16_t>("U16"),
                             id_type<int32_t>("I32"),
                             id_type<uint32_t>("U32"),
                             id_type<int64_t>("I64"),
                             id_type<uint64_t>("U64")};

}  // namespace

const Dtype* find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == kDtypes.end() ? nullptr : found;
}

}  // namespace meshc::runtime
