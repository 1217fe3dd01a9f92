// A core reads memory fastest from several long streams at once, so the lines of b that are taken
// together lie far apart. With more rows than one pass takes, the passes fetch the next lines.
#include "kernels/cpu/thin_product.h"

#include <algorithm>

#include "kernels/cpu/simd/halves.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

/// The sums in registers have `kPassRows` rows and so many vectors.
constexpr int kPassVectors = kRegisters == 16 ? 3 : 6;
constexpr int64_t kPassColumns = kPassVectors * kLanes;

void widen_rows(const Factor& a, float* rows) {
  const int64_t stride = round_up(a.depth, kLineFloats);
  a.data.visit([&](const auto* from) {
    for (int64_t i = 0; i < a.lines; ++i, from += a.line_stride, rows += stride) {
      for (int64_t k = 0; k < stride && a.depth_stride == 1; k += kLanes)
        store(rows + k, load(from + k, a.depth - k));
      for (int64_t k = 0; k < stride && a.depth_stride != 1; ++k)
        rows[k] = k < a.depth ? load(from + k * a.depth_stride, 1)[0] : 0;
    }
  });
}

void add_parts(float* sums, int64_t parts, int64_t rows, int64_t columns, const Destination& c) {
  const int64_t stride = round_up(columns, kLineFloats), size = rows * stride;
  for (int64_t i = 0; i < size; i += kLanes) {
    Vector sum = load(sums + i);
    for (int64_t part = 1; part < parts; ++part) sum += load(sums + part * size + i);
    store(sums + i, sum);
  }
  write_rows({sums, stride}, rows, columns, c);
}

/// Calls `use` with `count` as a constant, or with the most if that is less.
template <int kMost, class Use>
void with_count(int64_t count, Use use) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, use);
  }
  use(std::integral_constant<int, kMost>());
}

/// GCC would load it again for each product.
Vector in_register(Vector vector) {
#ifdef __AVX2__
  asm("" : "+v"(vector));
#endif
  return vector;
}

/// The results of one column lie `spacing` after those of the one before.
template <int kRows, class T>
[[gnu::noinline]] void dot_pass(Rows<const float> a, const T* const (&b)[kPassVectors],
                                int64_t depth, const T* fetched, Tile out, int64_t spacing) {
  Vector sums[kRows][kPassVectors] = {};
  const auto add_terms = [&](int64_t k, auto read) __attribute__((always_inline)) {
    Vector right[kPassVectors];
    for (int j = 0; j < kPassVectors; ++j) right[j] = read(b[j] + k);
    for (int i = 0; i < kRows; ++i) {
      const Vector left = in_register(load(a(i, k)));
      for (int j = 0; j < kPassVectors; ++j) sums[i][j] += left * right[j];
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    if (kRows == kPassRows) __builtin_prefetch(fetched + k, 0, 2);
    add_terms(k, [](const T* from) { return load(from); });
  }
  if (k < depth) add_terms(k, [&](const T* from) { return load(from, depth - k); });
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kPassVectors; ++j) *out(i, j * spacing) = reduce_lanes(sums[i][j], kSum);
  }
}

/// For a b whose columns are contiguous. A few of them stay in the first cache while a passes by.
template <class T>
void multiply_by_dots(const ThinProduct& product, Rows<const T> b) {
  constexpr int64_t kRun = 32;
  const int64_t columns = product.b.lines, stream = parts_of(columns, kPassVectors);
  float room[kMostThinRows * kPassVectors * kRun];
  const Tile sums{room, kPassVectors * kRun};
  std::fill(sums[0], sums[product.rows], 0.0F);
  for (int64_t first = 0; first < stream; first += kRun) {
    const int64_t run = std::min(kRun, stream - first);
    for (int64_t column = 0; column < run; ++column) {
      const T* lines[kPassVectors];
      for (int j = 0; j < kPassVectors; ++j)
        lines[j] = b[std::min(j * stream + first + column, columns - 1)];
      for (int64_t row = 0; row < product.rows; row += kPassRows) {
        const int64_t pass = row / kPassRows;
        const bool fetches = product.rows > kPassRows && pass < kPassVectors;
        with_count<kPassRows>(product.rows - row, [&](auto rows) {
          dot_pass<rows()>({product.a + row * product.a_stride, product.a_stride}, lines,
                           product.b.depth, fetches ? lines[pass] + b.stride : lines[0],
                           sums.from(row, column), kRun);
        });
      }
    }
    for (int64_t j = 0, start = first; j < kPassVectors && start < columns; ++j, start += stream) {
      write_rows(sums.from(0, j * kRun).read_only(), product.rows, std::min(run, columns - start),
                 product.c.from(0, start));
    }
  }
}

constexpr int64_t kSumTerms = 8, kSumFloats = 4096;

/// Some terms of some rows, and the rows of b that they multiply.
template <class T>
struct Terms {
  const float* a;
  int64_t a_stride, a_step;
  Rows<const T> b;
  int64_t count;
  /// These rows of b are fetched for the turn after the next.
  int64_t first_fetched, end_fetched;
};

template <int kRows, class T>
[[gnu::noinline]] void sum_pass(const Terms<T>& terms, int64_t width, Tile out) {
  float left[kSumTerms][kRows];
  const Rows<const T> b = terms.b;
  const int64_t count = terms.count;
  for (int64_t k = 0; k < count; ++k) {
    for (int i = 0; i < kRows; ++i) left[k][i] = terms.a[i * terms.a_stride + k * terms.a_step];
  }
  for (int64_t column = 0; column < width; column += kPassColumns) {
    Vector sums[kRows][kPassVectors];
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kPassVectors; ++j) sums[i][j] = load(out(i, column + j * kLanes));
    }
    for (int64_t k = terms.first_fetched; k < terms.end_fetched; ++k) {
      for (int64_t j = 0; j < kPassColumns; j += kLineBytes / sizeof(T))
        __builtin_prefetch(b(2 * kSumTerms + k, column + j), 0, 2);
    }
    for (int64_t k = 0; k < count; ++k) {
      Vector right[kPassVectors];
      for (int j = 0; j < kPassVectors; ++j) right[j] = load(b(k, column + j * kLanes));
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kPassVectors; ++j) sums[i][j] += left[k][i] * right[j];
      }
    }
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kPassVectors; ++j) store(out(i, column + j * kLanes), sums[i][j]);
    }
  }
}

/// Adds the `turn`th few of b's rows, times their terms of a.
template <class T>
void add_rows(const ThinProduct& product, Rows<const T> b, int64_t turn, int64_t width, Tile sums) {
  // Rows that lie far apart may displace each other from the cache before a second pass.
  const bool streams = product.rows <= kPassRows;
  const int64_t first = streams ? turn : turn * kSumTerms;
  const int64_t stream = streams ? parts_of(product.b.depth, kSumTerms) : 1;
  const int64_t count = std::min(parts_of(product.b.depth - first, stream), kSumTerms);
  const int64_t whole = width / kPassColumns * kPassColumns;
  const int64_t passes = parts_of(product.rows, kPassRows), fetched = streams ? 0 : count;
  const Rows<const T> lines{b[first], stream * b.stride};
  T rest[kSumTerms][kPassColumns];
  for (int64_t k = 0; k < count && whole < width; ++k)
    std::fill(std::copy(lines(k, whole), lines(k, width), rest[k]), std::end(rest[k]), T{});
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t row = pass * kPassRows;
    const float* a = product.a + row * product.a_stride + first;
    with_count<kPassRows>(product.rows - row, [&](auto rows) {
      sum_pass<rows(), T>({a, product.a_stride, stream, lines, count, fetched * pass / passes,
                           fetched * (pass + 1) / passes},
                          whole, sums.from(row));
      if (whole == width) return;
      sum_pass<rows(), T>({a, product.a_stride, stream, {rest[0], kPassColumns}, count},
                          kPassColumns, sums.from(row, whole));
    });
  }
}

/// For a b whose rows are contiguous. The sums stay in the first cache while b passes by.
template <class T>
void multiply_by_sums(const ThinProduct& product, Rows<const T> b) {
  static_assert(kMostThinRows * kPassColumns <= kSumFloats);
  const int64_t columns = product.b.lines, turns = parts_of(product.b.depth, kSumTerms);
  const int64_t widest = kSumFloats / product.rows / kPassColumns * kPassColumns;
  alignas(kLineBytes) float room[kSumFloats];
  const Tile sums{room, round_up(parts_of(columns, parts_of(columns, widest)), kPassColumns)};
  for (int64_t first = 0; first < columns; first += sums.stride) {
    const int64_t width = std::min(sums.stride, columns - first);
    std::fill(sums[0], sums[product.rows], 0.0F);
    for (int64_t turn = 0; turn < turns; ++turn)
      add_rows(product, b.from(0, first), turn, width, sums);
    write_rows(sums.read_only(), product.rows, width, product.c.from(0, first));
  }
}

void multiply_thin(const ThinProduct& product) {
  const Factor& b = product.b;
  b.data.visit([&]<class T>(const T* data) {
    if (b.depth_stride == 1) return multiply_by_dots<T>(product, {data, b.line_stride});
    multiply_by_sums<T>(product, {data, b.depth_stride});
  });
}

}  // namespace
}  // namespace MESHC_SIMD

template <>
ThinKernels thin_kernels<InstructionSet::MESHC_SIMD>() {
  using namespace MESHC_SIMD;
  // These kernels multiply in f32, which the instructions for bf16 soon overtake.
  return {kSet >= InstructionSet::avx512_bf16 ? kPassRows : kMostThinRows, kPassColumns, widen_rows,
          multiply_thin, add_parts};
}

}  // namespace meshc::kernels::cpu
