// cuBLASLt is column-major, so it computes the transpose of c as that of b times that of a: our b
// is its first operand.
#include "runtime/engine/cuda/products.h"

#include "runtime/engine/cuda/placement.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace meshc::runtime::cuda {
namespace {

using kernels::Epilogue;
using kernels::Precision;

constexpr int64_t kMaxBatch = 65535;
/// Some epilogues load the bias as vectors, whatever its address.
constexpr int64_t kBiasAlignment = 16;
constexpr const char* kPlanning = "plan a matrix product";

cudaDataType to_cuda(Precision precision) {
  if (precision == Precision::f32) return CUDA_R_32F;
  return precision == Precision::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

/// The transpose of one of our matrices, as a column-major matrix and what to do with it.
struct Operand {
  cudaDataType type;
  int64_t rows, columns, leading, batch_stride;
  cublasOperation_t operation;
  /// Of every column of every member of the batch.
  uint32_t alignment;

  bool supported() const {
    return std::min(rows, columns) > 0 &&
           std::max({rows, columns, leading}) <= std::numeric_limits<int32_t>::max();
  }
};

Operand transpose_of(const kernels::MatrixStrides& strides, int64_t rows, int64_t columns,
                     Precision precision) {
  const bool row_major = strides.column == 1 && (strides.row >= columns || rows == 1);
  const int64_t contiguous = row_major ? columns : rows;
  // The stride of a side of size 1 is arbitrary, and cuBLASLt checks it all the same.
  const int64_t leading = std::max(row_major ? strides.row : strides.column, contiguous);
  const int64_t bits = strides.alignment | ((leading | strides.batch) * bytes_of(precision));
  return {.type = to_cuda(precision),
          .rows = contiguous,
          .columns = row_major ? rows : columns,
          .leading = leading,
          .batch_stride = strides.batch,
          .operation = row_major ? CUBLAS_OP_N : CUBLAS_OP_T,
          .alignment = static_cast<uint32_t>(bits & -bits)};
}

struct Operands {
  explicit Operands(const kernels::Product& shape)
      : a(transpose_of(shape.a, shape.m, shape.k, shape.operands)),
        b(transpose_of(shape.b, shape.k, shape.n, shape.operands)),
        c(transpose_of(shape.c, shape.m, shape.n, shape.result)) {}

  Operand a, b, c;
};

template <class Setter, class Descriptor, class Attribute, class Value>
void set(Setter setter, const Descriptor& descriptor, Attribute attribute, Value value) {
  check(setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof(value)),
        kPlanning);
}

auto make_layout(const Operand& operand, int32_t batch) {
  cublasLtMatrixLayout_t handle = nullptr;
  check(cublasLtMatrixLayoutCreate(&handle, operand.type, operand.rows, operand.columns,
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

auto make_operation(const Operands& operands, bool tf32) {
  cublasLtMatmulDesc_t handle = nullptr;
  const bool rounds_inputs = tf32 && operands.a.type == CUDA_R_32F;
  check(cublasLtMatmulDescCreate(
            &handle, rounds_inputs ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        kPlanning);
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
  if (operands.c.type != CUDA_R_32F) {
    // The other schemes keep the partial sums of a split contraction in 16 bits.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return preference;
}

bool sums(Epilogue epilogue) {
  return epilogue == Epilogue::sums_of_a || epilogue == Epilogue::sums_of_b;
}

cublasLtEpilogue_t to_cuda(Epilogue epilogue, bool has_bias) {
  constexpr cublasLtEpilogue_t kByEpilogue[] = {
      CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_GELU,   CUBLASLT_EPILOGUE_GELU_AUX,
      CUBLASLT_EPILOGUE_DGELU,   CUBLASLT_EPILOGUE_BGRADB, CUBLASLT_EPILOGUE_BGRADA};
  const cublasLtEpilogue_t own = kByEpilogue[static_cast<int>(epilogue)];
  if (!has_bias) return own;
  // The default is no empty set of flags.
  return epilogue == Epilogue::none ? CUBLASLT_EPILOGUE_BIAS
                                    : static_cast<cublasLtEpilogue_t>(own | CUBLASLT_EPILOGUE_BIAS);
}

/// Users measured cuBLASLt's GELU as faster than a kernel of its own on Hopper, and as slower on
/// Ada and on sm_120 (karpathy/llm.c#653, sgl-project/sglang#34350).
bool gelu_pays() {
  int gpu = 0;
  check(cudaGetDevice(&gpu), kPlanning);
  const int generation = properties_of(gpu).major;
  return generation == 9 || generation == 10;
}

}  // namespace

Products::Products(std::span<const kernels::Product> shapes, bool tf32, std::byte* workspace,
                   cudaStream_t stream)
    : tf32_(tf32), fuses_gelu_(gelu_pays()), workspace_(workspace), stream_(stream) {
  cublasLtHandle_t library = nullptr;
  check(cublasLtCreate(&library), "start");
  library_.reset(library);
  plans_.reserve(shapes.size());
  for (const kernels::Product& shape : shapes) plans_.push_back(plan(shape));
}

bool Products::can_fuse(const kernels::Product& shape) const {
  if (shape.epilogue == Epilogue::none) return true;
  if (!sums(shape.epilogue) && (!fuses_gelu_ || shape.c.row % 8 != 0)) return false;
  return shape.epilogue == Epilogue::gelu || shape.epilogue_alignment >= kBiasAlignment;
}

/// Gives up the epilogue first, and then the bias.
Products::Plan Products::plan(kernels::Product shape) const {
  const bool has_bias = shape.has_bias;
  const bool can_add_bias = !has_bias || shape.bias_alignment >= kBiasAlignment;
  std::vector<Call> calls;
  if (can_add_bias && can_fuse(shape)) calls = plan_calls(shape);
  if (!calls.empty()) return {Coverage::epilogue, std::move(calls), shape.adds, shape.epilogue};

  if (shape.epilogue == Epilogue::gelu_keeping) shape.c.alignment = shape.epilogue_alignment;
  if (std::exchange(shape.epilogue, Epilogue::none) != Epilogue::none && can_add_bias) {
    calls = plan_calls(shape);
  }
  if (!calls.empty()) return {Coverage::bias, std::move(calls), shape.adds};

  shape.has_bias = false;
  if (has_bias) calls = plan_calls(shape);
  if (calls.empty()) return {Coverage::nothing};
  return {Coverage::product, std::move(calls), /*adds=*/true};
}

void Products::set_pointers(const Call& call, Epilogue epilogue, const void* bias,
                            const void* tensor) {
  const auto point = [&](cublasLtMatmulDescAttributes_t attribute, const void* to) {
    if (to != nullptr) set(cublasLtMatmulDescSetAttribute, call.operation, attribute, to);
  };
  point(CUBLASLT_MATMUL_DESC_BIAS_POINTER, sums(epilogue) ? tensor : bias);
  if (epilogue == Epilogue::gelu_keeping || epilogue == Epilogue::gelu_gradient) {
    point(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, tensor);
  }
}

std::vector<Products::Call> Products::plan_calls(const kernels::Product& shape) const {
  const Operands operands(shape);
  if (!operands.a.supported() || !operands.b.supported() || !operands.c.supported()) return {};
  std::vector<Call> calls;
  for (int64_t first = 0; first < shape.batch; first += kMaxBatch) {
    const auto batch = static_cast<int32_t>(std::min(kMaxBatch, shape.batch - first));
    Call call{.operation = make_operation(operands, tf32_),
              .a = make_layout(operands.a, batch),
              .b = make_layout(operands.b, batch),
              .c = make_layout(operands.c, batch),
              .a_offset = first * shape.a.batch * bytes_of(shape.operands),
              .b_offset = first * shape.b.batch * bytes_of(shape.operands),
              .c_offset = first * shape.c.batch * bytes_of(shape.result)};
    set(cublasLtMatmulDescSetAttribute, call.operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
        to_cuda(shape.epilogue, shape.has_bias));
    if (shape.epilogue == Epilogue::gelu_keeping || shape.epilogue == Epilogue::gelu_gradient) {
      set(cublasLtMatmulDescSetAttribute, call.operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
          int64_t{shape.c.row});
    }
    // The heuristic reads only the alignment of these pointers.
    set_pointers(call, shape.epilogue, shape.has_bias ? workspace_ + shape.bias_alignment : nullptr,
                 workspace_ + shape.epilogue_alignment);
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
  // It also says this of an epilogue that it lacks for these types.
  if (status == CUBLAS_STATUS_INVALID_VALUE && shape.epilogue != Epilogue::none) return false;
  check(status, kPlanning);
  call.algorithm = best.algo;
  return found > 0 && best.state == CUBLAS_STATUS_SUCCESS;
}

void Products::run(int index, const void* a, const void* b, void* c, const void* bias,
                   const void* tensor) const {
  const Plan& plan = plans_[index];
  const float alpha = 1;
  const float beta = plan.adds ? 1 : 0;
  for (const Call& call : plan.calls) {
    set_pointers(call, plan.epilogue, plan.coverage >= Coverage::bias ? bias : nullptr, tensor);
    const void* left = static_cast<const std::byte*>(b) + call.b_offset;
    const void* right = static_cast<const std::byte*>(a) + call.a_offset;
    void* result = static_cast<std::byte*>(c) + call.c_offset;
    check(cublasLtMatmul(library_.get(), call.operation.get(), &alpha, left, call.b.get(), right,
                         call.a.get(), &beta, result, call.c.get(), result, call.c.get(),
                         &call.algorithm, workspace_, kWorkspaceBytes, stream_),
          "multiply matrices");
  }
}

}  // namespace meshc::runtime::cuda
