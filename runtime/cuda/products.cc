// cuBLASLt is column-major, so it computes the transpose of c as that of b times that of a: our b
// is its first operand.
#include "runtime/cuda/products.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace meshc::runtime::cuda {
namespace {

constexpr int64_t kMaxBatch = 65535;
constexpr const char* kPlanning = "plan a matrix product";

/// The transpose of one of our matrices, as a column-major matrix and what to do with it.
struct Operand {
  int64_t rows, columns, leading, batch_stride;
  cublasOperation_t operation;
  /// Of every column of every member of the batch.
  uint32_t alignment;

  bool supported() const {
    return std::min(rows, columns) > 0 &&
           std::max({rows, columns, leading}) <= std::numeric_limits<int32_t>::max();
  }
};

Operand transpose_of(const kernels::MatrixStrides& strides, int64_t rows, int64_t columns) {
  const bool row_major = strides.column == 1 && (strides.row >= columns || rows == 1);
  const int64_t contiguous = row_major ? columns : rows;
  // The stride of a side of size 1 is arbitrary, and cuBLASLt checks it all the same.
  const int64_t leading = std::max(row_major ? strides.row : strides.column, contiguous);
  const int64_t bits = strides.alignment | ((leading | strides.batch) * int64_t{sizeof(float)});
  return {.rows = contiguous,
          .columns = row_major ? rows : columns,
          .leading = leading,
          .batch_stride = strides.batch,
          .operation = row_major ? CUBLAS_OP_N : CUBLAS_OP_T,
          .alignment = static_cast<uint32_t>(bits & -bits)};
}

struct Operands {
  explicit Operands(const kernels::Product& shape)
      : a(transpose_of(shape.a, shape.m, shape.k)),
        b(transpose_of(shape.b, shape.k, shape.n)),
        c(transpose_of(shape.c, shape.m, shape.n)) {}

  Operand a, b, c;
};

template <class Setter, class Descriptor, class Attribute, class Value>
void set(Setter setter, const Descriptor& descriptor, Attribute attribute, Value value) {
  check(setter(descriptor.get(), attribute, &value, sizeof(value)), kPlanning);
}

auto make_layout(const Operand& operand, int32_t batch) {
  cublasLtMatrixLayout_t handle = nullptr;
  check(cublasLtMatrixLayoutCreate(&handle, CUDA_R_32F, operand.rows, operand.columns,
                                   operand.leading),
        kPlanning);
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout(handle);
  if (batch > 1) {
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        operand.batch_stride);
  }
  return layout;
}

auto make_operation(const Operands& operands) {
  cublasLtMatmulDesc_t handle = nullptr;
  // Unlike CUBLAS_COMPUTE_32F_FAST_TF32, this keeps every bit of the inputs.
  check(cublasLtMatmulDescCreate(&handle, CUBLAS_COMPUTE_32F, CUDA_R_32F), kPlanning);
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation(handle);
  set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, operands.b.operation);
  set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB, operands.a.operation);
  return operation;
}

auto make_preference(const Operands& operands) {
  cublasLtMatmulPreference_t handle = nullptr;
  check(cublasLtMatmulPreferenceCreate(&handle), kPlanning);
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(handle);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{Products::kWorkspaceBytes});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands.b.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands.a.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands.c.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands.c.alignment);
  return preference;
}

}  // namespace

Products::Products(std::span<const kernels::Product> shapes, std::byte* workspace,
                   cudaStream_t stream)
    : workspace_(workspace), stream_(stream) {
  cublasLtHandle_t library = nullptr;
  check(cublasLtCreate(&library), "start");
  library_.reset(library);
  plans_.reserve(shapes.size());
  for (const kernels::Product& shape : shapes) plans_.push_back(plan(shape));
}

std::vector<Products::Call> Products::plan(const kernels::Product& shape) const {
  const Operands operands(shape);
  if (!operands.a.supported() || !operands.b.supported() || !operands.c.supported()) return {};
  std::vector<Call> calls;
  for (int64_t first = 0; first < shape.batch; first += kMaxBatch) {
    const auto batch = static_cast<int32_t>(std::min(kMaxBatch, shape.batch - first));
    Call call{.operation = make_operation(operands),
              .a = make_layout(operands.a, batch),
              .b = make_layout(operands.b, batch),
              .c = make_layout(operands.c, batch),
              .a_offset = first * shape.a.batch,
              .b_offset = first * shape.b.batch,
              .c_offset = first * shape.c.batch};
    if (!choose_algorithm(shape, call)) return {};
    calls.push_back(std::move(call));
  }
  return calls;
}

/// Takes the heuristic's first choice: timing candidates would make the bits vary between runs.
bool Products::choose_algorithm(const kernels::Product& shape, Call& call) const {
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      library_.get(), call.operation.get(), call.b.get(), call.a.get(), call.c.get(), call.c.get(),
      make_preference(Operands(shape)).get(), 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(status, kPlanning);
  call.algorithm = best.algo;
  return found > 0 && best.state == CUBLAS_STATUS_SUCCESS;
}

void Products::run(int index, const float* a, const float* b, float* c) const {
  const float alpha = 1;
  const float beta = 0;
  for (const Call& call : plans_[index]) {
    float* result = c + call.c_offset;
    check(
        cublasLtMatmul(library_.get(), call.operation.get(), &alpha, b + call.b_offset,
                       call.b.get(), a + call.a_offset, call.a.get(), &beta, result, call.c.get(),
                       result, call.c.get(), &call.algorithm, workspace_, kWorkspaceBytes, stream_),
        "multiply matrices");
  }
}

}  // namespace meshc::runtime::cuda
