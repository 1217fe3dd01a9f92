// cuBLASLt's strided, batched, column-major product with f32 arithmetic. It asks for all the
// alignment that it is offered, takes up any permission to use TF32, and spoils its workspace.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "tests/emulator/floats.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"

using namespace meshc::emulator;

/// The type behind cublasLtHandle_t.
struct cublasLtContext {
  int gpu;
};

namespace {

struct Layout : cublasLtMatrixLayoutOpaque_t {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Description : cublasLtMatmulDescOpaque_t {
  bool tf32;
  cublasOperation_t a = CUBLAS_OP_N, b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr, *auxiliary = nullptr;
  int64_t auxiliary_leading = 0;
};

struct Needs {
  uint64_t workspace = 0;
  std::array<uint32_t, 4> alignment = {256, 256, 256, 256};  ///< Of A, B, C and D.
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint32_t bias_alignment = 0, auxiliary_alignment = 0;
};
static_assert(sizeof(Needs) <= sizeof(cublasLtMatmulAlgo_t));

struct Preference : cublasLtMatmulPreferenceOpaque_t {
  Needs needs;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

template <class T>
cublasStatus_t assign(T& attribute, const void* value, size_t bytes) {
  require(bytes == sizeof(T), "a cuBLASLt attribute has the wrong size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

uint32_t alignment_of(const void* address) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | 256;
  return bits & -bits;
}

double gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + (0.044715 * x * x * x)))) / 2;
}

double gelu_slope(double x) { return (gelu(x + 1e-5) - gelu(x - 1e-5)) / 2e-5; }

/// A stored matrix after its operation.
struct Operand {
  Operand(const void* data, const Layout& stored, cublasOperation_t operation = CUBLAS_OP_N)
      : data(static_cast<std::byte*>(const_cast<void*>(data))),
        stored(stored),
        transposed(operation != CUBLAS_OP_N) {}

  int64_t rows() const { return transposed ? stored.columns : stored.rows; }
  int64_t columns() const { return transposed ? stored.rows : stored.columns; }
  int64_t element_bytes() const { return stored.type == CUDA_R_32F ? 4 : 2; }

  void* address(int64_t member, int64_t row, int64_t column) const {
    return data +
           (((member * stored.batch_stride) + (column * stored.leading) + row) * element_bytes());
  }

  void require_alignment(uint32_t alignment) const {
    const int64_t strides = stored.leading | (stored.batch > 1 ? stored.batch_stride : 0);
    require((reinterpret_cast<uintptr_t>(data) | (strides * element_bytes())) % alignment == 0,
            "a matrix is less aligned than cuBLASLt was told");
  }

  /// One member, dense and column-major.
  std::vector<float> load(int64_t member) const {
    std::vector<float> values(rows() * columns());
    for (int64_t j = 0; j < stored.columns; ++j) {
      const void* column = address(member, 0, j);
      touch_global(Use::read, column, stored.rows * element_bytes());
      with_type([&]<class T>(T) {
        for (int64_t i = 0; i < stored.rows; ++i) {
          values[transposed ? (i * rows()) + j : (j * rows()) + i] =
              static_cast<float>(static_cast<const T*>(column)[i]);
        }
      });
    }
    return values;
  }

  void store(int64_t member, int64_t j, const std::vector<double>& values) const {
    void* column = address(member, 0, j);
    touch_global(Use::write, column, stored.rows * element_bytes());
    with_type([&]<class T>(T) {
      std::ranges::transform(values, static_cast<T*>(column),
                             [](float value) { return static_cast<T>(value); });
    });
  }

  void with_type(auto visit) const {
    if (stored.type == CUDA_R_32F) return visit(float{});
    stored.type == CUDA_R_16BF ? visit(Bf16{}) : visit(F16{});
  }

  std::byte* data;
  Layout stored;
  bool transposed;
};

struct Matmul {
  Matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
         std::array<cublasLtMatrixLayout_t, 4> layouts, std::array<const void*, 3> data)
      : how(*static_cast<Description*>(description)),
        a(data[0], *static_cast<Layout*>(layouts[0]), how.a),
        b(data[1], *static_cast<Layout*>(layouts[1]), how.b),
        d(data[2], *static_cast<Layout*>(layouts[3])) {
    require(handle->gpu == current_gpu(), "a cuBLASLt handle is used with another GPU current");
    require(layouts[2] == layouts[3], "a C laid out unlike D is not emulated");
    require(a.columns() == b.rows() && a.rows() == d.rows() && b.columns() == d.columns(),
            "the sizes of a cuBLASLt product do not agree");
    require(a.stored.batch == d.stored.batch && b.stored.batch == d.stored.batch,
            "the batch counts of a cuBLASLt product do not agree");
    require(d.stored.batch >= 1 && d.stored.batch <= 65535, "a batch count is not in 1..65535");
    require(a.stored.type == b.stored.type &&
                (d.stored.type == a.stored.type || d.stored.type == CUDA_R_32F) &&
                (!how.tf32 || a.stored.type == CUDA_R_32F),
            "cuBLASLt has no product of these types");
    require(
        how.epilogue == CUBLASLT_EPILOGUE_DEFAULT || how.epilogue == CUBLASLT_EPILOGUE_BIAS ||
            ((sums() || has(CUBLASLT_EPILOGUE_GELU) || how.epilogue == CUBLASLT_EPILOGUE_DGELU) &&
             d.stored.batch == 1),
        "an epilogue is not emulated");
    require(!(has(CUBLASLT_EPILOGUE_BIAS) || sums()) || how.bias != nullptr,
            "an epilogue's bias has not been set");
    require(!has_auxiliary() || (how.auxiliary != nullptr && how.auxiliary_leading >= d.rows() &&
                                 how.auxiliary_leading % 8 == 0),
            "an epilogue's auxiliary matrix is missing, or has a bad leading dimension");
  }

  bool has(cublasLtEpilogue_t part) const { return (how.epilogue & part) == part; }
  bool sums() const { return has(CUBLASLT_EPILOGUE_BGRADA) || has(CUBLASLT_EPILOGUE_BGRADB); }
  bool has_auxiliary() const {
    return has(CUBLASLT_EPILOGUE_GELU_AUX) || has(CUBLASLT_EPILOGUE_DGELU);
  }
  Operand vector(int64_t size) const { return {how.bias, {{}, d.stored.type, size, 1, size}}; }
  Operand auxiliary() const {
    return {how.auxiliary, {{}, d.stored.type, d.rows(), d.columns(), how.auxiliary_leading}};
  }

  /// Inputs, workspace and each result count as different threads, so an overlap shows as a race.
  void run(float alpha, float beta, void* workspace, size_t workspace_bytes) const {
    actor.thread = 1;
    if (workspace_bytes != 0) {
      touch_global(Use::write, workspace, workspace_bytes);
      std::memset(workspace, 0xff, workspace_bytes);
    }
    for (int64_t member = 0; member < d.stored.batch; ++member) multiply(member, alpha, beta);
  }

  void multiply(int64_t member, double alpha, double beta) const {
    const int64_t rows = d.rows(), depth = a.columns();
    actor.thread = 0;
    const std::vector<float> left = input(a, member), right = input(b, member);
    const std::vector<float> bias =
        has(CUBLASLT_EPILOGUE_BIAS) ? vector(rows).load(0) : std::vector<float>(rows);
    const std::vector<float> argument =
        has(CUBLASLT_EPILOGUE_DGELU) ? auxiliary().load(0) : std::vector<float>();
    actor.thread = 2 + (member % 1021);
    const std::vector<float> c =
        beta != 0 ? d.load(member) : std::vector<float>(rows * d.columns());
    std::vector<double> sums(rows);
    for (int64_t j = 0; j < d.columns(); ++j) {
      for (int64_t i = 0; i < rows; ++i) sums[i] = bias[i] + (beta * c[(j * rows) + i]);
      for (int64_t k = 0; k < depth; ++k) {
        const double factor = alpha * right[(j * depth) + k];
        for (int64_t i = 0; i < rows; ++i) sums[i] += left[(k * rows) + i] * factor;
      }
      if (has(CUBLASLT_EPILOGUE_GELU_AUX)) auxiliary().store(0, j, sums);
      if (has(CUBLASLT_EPILOGUE_GELU)) std::ranges::transform(sums, sums.begin(), gelu);
      for (int64_t i = 0; i < rows && !argument.empty(); ++i) {
        sums[i] *= gelu_slope(argument[(j * rows) + i]);
      }
      d.store(member, j, sums);
    }
    if (this->sums()) sum_factor(has(CUBLASLT_EPILOGUE_BGRADA) ? left : right);
  }

  void sum_factor(const std::vector<float>& factor) const {
    const size_t depth = a.columns();
    std::vector<double> sums(factor.size() / depth);
    for (size_t i = 0; i < factor.size(); ++i) {
      sums[has(CUBLASLT_EPILOGUE_BGRADA) ? i % sums.size() : i / depth] += factor[i];
    }
    vector(std::ssize(sums)).store(0, 0, sums);
  }

  std::vector<float> input(const Operand& operand, int64_t member) const {
    std::vector<float> values = operand.load(member);
    if (how.tf32) {
      for (float& value : values) value = round_fraction(value, 10);
    }
    return values;
  }

  Description how;
  Operand a, b, d;
};

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "cublasStatus_t %d", status);
  return text;
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  *lightHandle = new cublasLtContext{current_gpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  delete lightHandle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  require(type == CUDA_R_32F || type == CUDA_R_16BF || type == CUDA_R_16F,
          "a matrix's type is not emulated");
  require(std::min(rows, cols) > 0 && std::max(rows, cols) <= std::numeric_limits<int32_t>::max(),
          "a matrix is empty, or too large for cuBLASLt");
  require(ld >= static_cast<int64_t>(rows), "a leading dimension is less than the number of rows");
  *matLayout = new Layout{{}, type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  delete static_cast<Layout*>(matLayout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void* buf, size_t sizeInBytes) {
  Layout& layout = *static_cast<Layout*>(matLayout);
  if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, buf, sizeInBytes);
  require(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
          "a layout attribute is not emulated");
  return assign(layout.batch_stride, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
  require((tf32 || computeType == CUBLAS_COMPUTE_32F) && scaleType == CUDA_R_32F,
          "only products with f32 arithmetic are emulated");
  *matmulDesc = new Description{{}, tf32};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  delete static_cast<Description*>(matmulDesc);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  Description& description = *static_cast<Description*>(matmulDesc);
  if (attr == CUBLASLT_MATMUL_DESC_TRANSA) return assign(description.a, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(description.epilogue, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(description.bias, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) {
    return assign(description.auxiliary, buf, sizeInBytes);
  }
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) {
    return assign(description.auxiliary_leading, buf, sizeInBytes);
  }
  require(attr == CUBLASLT_MATMUL_DESC_TRANSB, "a product's attribute is not emulated");
  return assign(description.b, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  *pref = new Preference{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  delete static_cast<Preference*>(pref);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return assign(static_cast<Preference*>(pref)->reductions, buf, sizeInBytes);
  }
  Needs& needs = static_cast<Preference*>(pref)->needs;
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return assign(needs.workspace, buf, sizeInBytes);
  }
  const size_t matrix = attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  require(matrix < needs.alignment.size(), "a preference is not emulated");
  return assign(needs.alignment[matrix], buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int* returnAlgoCount) {
  const Matmul checked(lightHandle, operationDesc, {Adesc, Bdesc, Cdesc, Ddesc}, {});
  require(requestedAlgoCount > 0, "cuBLASLt's heuristic is asked for nothing");
  require(checked.d.stored.type == CUDA_R_32F || (static_cast<Preference*>(preference)->reductions &
                                                  ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "cuBLASLt is allowed to keep partial sums in 16 bits");
  const Heuristic answer =
      checked.how.epilogue != CUBLASLT_EPILOGUE_DEFAULT && !settings().epilogues
          ? Heuristic::empty
          : settings().heuristic;
  if (answer == Heuristic::not_supported) return CUBLAS_STATUS_NOT_SUPPORTED;
  *returnAlgoCount = answer == Heuristic::empty ? 0 : 1;
  cublasLtMatmulHeuristicResult_t& result = heuristicResultsArray[0];
  result = {.state = answer == Heuristic::failed_result ? CUBLAS_STATUS_NOT_SUPPORTED
                                                        : CUBLAS_STATUS_SUCCESS};
  if (answer == Heuristic::found) {
    Needs needs = static_cast<Preference*>(preference)->needs;
    result.workspaceSize = needs.workspace = std::min<uint64_t>(needs.workspace, 4096);
    needs.epilogue = checked.how.epilogue;
    needs.bias_alignment = alignment_of(checked.how.bias);
    needs.auxiliary_alignment = alignment_of(checked.how.auxiliary);
    std::memcpy(&result.algo, &needs, sizeof(needs));
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(C == D, "a C other than D is not emulated");
  const Matmul matmul(lightHandle, computeDesc, {Adesc, Bdesc, Cdesc, Ddesc}, {A, B, D});
  Needs needs;
  assign(needs, algo, sizeof(needs));
  require(needs.alignment[0] != 0, "an algorithm did not come from cuBLASLt's heuristic");
  require(matmul.how.epilogue == needs.epilogue, "an algorithm was chosen for another epilogue");
  require(alignment_of(matmul.how.bias) >= needs.bias_alignment &&
              alignment_of(matmul.how.auxiliary) >= needs.auxiliary_alignment,
          "a bias is less aligned than cuBLASLt was told");
  matmul.a.require_alignment(needs.alignment[0]);
  matmul.b.require_alignment(needs.alignment[1]);
  matmul.d.require_alignment(std::max(needs.alignment[2], needs.alignment[3]));
  require(
      workspaceSizeInBytes >= needs.workspace && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
      "cuBLASLt's workspace is too small or misaligned");
  if (workspaceSizeInBytes != 0) {
    require_memory(stream->gpu, workspace, workspaceSizeInBytes, "cuBLASLt's workspace");
  }
  const float scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta);
  enqueue(stream, {.name = "cublasLtMatmul",
                   .run = [=] { matmul.run(scale, kept, workspace, needs.workspace); },
                   .arguments = std::to_string(scale) + ' ' + std::to_string(kept)});
  return CUBLAS_STATUS_SUCCESS;
}
