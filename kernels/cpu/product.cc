#include "kernels/cpu/product.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <string>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

// Below this many multiply-adds, one product cannot keep several threads busy.
constexpr int64_t kSmallProduct = int64_t{1} << 21;
constexpr int64_t kLineFloats = 16;

/// An operand as row-major BLAS names it.
struct BlasOperand {
  char transpose;
  int64_t leading_dimension;
};

BlasOperand blas_operand(const MatrixStrides& strides, int64_t columns) {
  // A single row may have both strides 1, and then only its transpose is valid.
  if (strides.column == 1 && strides.row >= columns) return {'N', strides.row};
  return {'T', strides.column};
}

/// How each matrix of the result is cut, so that all threads get equally many blocks.
struct Blocks {
  int64_t down = 1, across = 1;
};

/// A block packs its own rows of a and columns of b, so the squarest blocks repeat the least work.
Blocks cut(const Product& shape) {
  const int64_t threads = thread_count();
  if (shape.batch >= 8 * threads || shape.m * shape.n * shape.k < kSmallProduct) return {};
  const int64_t count = threads / std::gcd(threads, shape.batch);
  const auto packed = [&](Blocks b) { return shape.m * b.across + shape.n * b.down; };
  Blocks best{1, count};
  for (int64_t down = 2; down <= count; ++down) {
    const Blocks other{down, count / down};
    if (count % down == 0 && packed(other) < packed(best)) best = other;
  }
  return best;
}

/// Where part `index` of `parts` begins, on a cache line's edge.
int64_t edge(int64_t size, int64_t index, int64_t parts) {
  return index == parts ? size : size * index / parts / kLineFloats * kLineFloats;
}

}  // namespace

void product(const Product& shape, const float* a, const float* b, float* c) {
  const BlasOperand left = blas_operand(shape.a, shape.k), right = blas_operand(shape.b, shape.n);
  const Blocks blocks = cut(shape);
  const int64_t count = blocks.down * blocks.across;
  std::atomic<dnnl_status_t> failure = dnnl_success;
  const auto multiply = [&](int64_t begin, int64_t end) {
    // This keeps oneDNN on the calling thread.
    omp_set_num_threads(1);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t entry = task / count, i = task % count / blocks.across,
                    j = task % blocks.across;
      const int64_t row = edge(shape.m, i, blocks.down), column = edge(shape.n, j, blocks.across);
      const int64_t rows = edge(shape.m, i + 1, blocks.down) - row;
      const int64_t columns = edge(shape.n, j + 1, blocks.across) - column;
      if (rows == 0 || columns == 0) continue;
      const dnnl_status_t status =
          dnnl_sgemm(left.transpose, right.transpose, rows, columns, shape.k, 1,
                     a + entry * shape.a.batch + row * shape.a.row, left.leading_dimension,
                     b + entry * shape.b.batch + column * shape.b.column, right.leading_dimension,
                     0, c + entry * shape.c.batch + row * shape.c.row + column, shape.c.row);
      if (status != dnnl_success) failure = status;
    }
  };
  parallel_for(shape.batch * count, shape.m * shape.n * shape.k / count / kMultiplyAddsPerElement,
               multiply);
  if (failure != dnnl_success) {
    throw std::runtime_error(std::string("a matrix product failed in oneDNN: ") +
                             dnnl_status2str(failure));
  }
}

}  // namespace meshc::kernels::cpu
