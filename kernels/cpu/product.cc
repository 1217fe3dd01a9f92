#include "kernels/cpu/product.h"

#include <dnnl.h>
#include <dnnl_debug.h>

#include <atomic>
#include <stdexcept>
#include <string>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

// Below this many multiply-adds, one product cannot keep several threads busy.
constexpr int64_t kSmallProduct = int64_t{1} << 21;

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

/// Whole entries per thread need no synchronisation, and win unless they leave threads idle.
bool prefers_whole_entries(const Product& shape) {
  const int64_t threads = thread_count();
  return shape.batch % threads == 0 || shape.batch >= 8 * threads ||
         shape.m * shape.n * shape.k < kSmallProduct;
}

}  // namespace

void product(const Product& shape, const float* a, const float* b, float* c) {
  const BlasOperand left = blas_operand(shape.a, shape.k), right = blas_operand(shape.b, shape.n);
  std::atomic<dnnl_status_t> failure = dnnl_success;
  // Inside a parallel loop oneDNN stays on the calling thread; outside, it uses them all.
  const auto multiply = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const dnnl_status_t status =
          dnnl_sgemm(left.transpose, right.transpose, shape.m, shape.n, shape.k, 1,
                     a + i * shape.a.batch, left.leading_dimension, b + i * shape.b.batch,
                     right.leading_dimension, 0, c + i * shape.c.batch, shape.c.row);
      if (status != dnnl_success) failure = status;
    }
  };
  if (prefers_whole_entries(shape)) {
    parallel_for(shape.batch, shape.m * shape.n * shape.k / kMultiplyAddsPerElement, multiply);
  } else {
    multiply(0, shape.batch);
  }
  if (failure != dnnl_success) {
    throw std::runtime_error(std::string("a matrix product failed in oneDNN: ") +
                             dnnl_status2str(failure));
  }
}

}  // namespace meshc::kernels::cpu
