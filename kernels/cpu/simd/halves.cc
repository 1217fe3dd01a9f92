#include "kernels/cpu/simd/halves.h"

namespace meshc::kernels::cpu::MESHC_SIMD {
namespace {

/// `addend(i, j, count)` gives up to `count` entries from (i, j) on.
template <class T, class Addend>
void write_sums(Rows<const float> sums, int64_t rows, int64_t columns, Rows<T> to, Addend addend) {
  const int64_t whole = columns / kLanes * kLanes, rest = columns - whole;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < whole; j += kLanes) {
      store(to(i, j), load(sums(i, j)) + addend(i, j, kLanes));
    }
  }
  for (int64_t i = 0; i < rows && rest > 0; ++i) {
    T last[kLanes];
    store(last, load(sums(i, whole)) + addend(i, whole, rest));
    std::copy_n(last, rest, to(i, whole));
  }
}

}  // namespace

void write_rows(Rows<const float> sums, int64_t rows, int64_t columns, const Destination& where) {
  where.to.data.visit([&]<class T>(T* first) {
    const Rows<T> to{first, where.to.stride};
    if (where.addend.data.data == nullptr) {
      // Adding minus zero changes no number.
      return write_sums(sums, rows, columns, to, [](int64_t, int64_t, int64_t) { return -0.0F; });
    }
    where.addend.data.visit([&, stride = where.addend.stride](const auto* addend) {
      write_sums(sums, rows, columns, to, [=](int64_t i, int64_t j, int64_t count) {
        return load(addend + i * stride + j, count);
      });
    });
  });
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
