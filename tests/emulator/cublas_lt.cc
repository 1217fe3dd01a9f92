// cuBLASLt's strided, batched, column-major f32 product. It asks for all the alignment that the
// preference offers, and spoils its workspace.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <limits>
#include <vector>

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
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Description : cublasLtMatmulDescOpaque_t {
  cublasOperation_t a = CUBLAS_OP_N, b = CUBLAS_OP_N;
};

struct Needs {
  uint64_t workspace = 0;
  std::array<uint32_t, 4> alignment = {256, 256, 256, 256};  ///< Of A, B, C and D.
};
static_assert(sizeof(Needs) <= sizeof(cublasLtMatmulAlgo_t));

struct Preference : cublasLtMatmulPreferenceOpaque_t {
  Needs needs;
};

template <class T>
cublasStatus_t assign(T& attribute, const void* value, size_t bytes) {
  require(bytes == sizeof(T), "a cuBLASLt attribute has the wrong size");
  std::memcpy(&attribute, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// A stored matrix after its operation.
struct Operand {
  Operand(const void* data, cublasLtMatrixLayout_t layout, cublasOperation_t operation)
      : data(static_cast<const float*>(data)),
        stored(*static_cast<Layout*>(layout)),
        transposed(operation != CUBLAS_OP_N) {}

  int64_t rows() const { return transposed ? stored.columns : stored.rows; }
  int64_t columns() const { return transposed ? stored.rows : stored.columns; }
  int64_t offset(int64_t member, int64_t row, int64_t column) const {
    if (transposed) std::swap(row, column);
    return (member * stored.batch_stride) + (column * stored.leading) + row;
  }

  void require_alignment(uint32_t alignment) const {
    const int64_t strides = stored.leading | (stored.batch > 1 ? stored.batch_stride : 0);
    require((reinterpret_cast<uintptr_t>(data) | (strides * sizeof(float))) % alignment == 0,
            "a matrix is less aligned than cuBLASLt was told");
  }

  void touch(Use use, int64_t member) const {
    for (int64_t column = 0; column < stored.columns; ++column) {
      touch_global(use, data + (member * stored.batch_stride) + (column * stored.leading),
                   stored.rows * sizeof(float));
    }
  }

  const float* data;
  Layout stored;
  bool transposed;
};

struct Matmul {
  Matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
         std::array<cublasLtMatrixLayout_t, 4> layouts, std::array<const void*, 3> data)
      : a(data[0], layouts[0], static_cast<Description*>(description)->a),
        b(data[1], layouts[1], static_cast<Description*>(description)->b),
        d(data[2], layouts[3], CUBLAS_OP_N) {
    require(handle->gpu == current_gpu(), "a cuBLASLt handle is used with another GPU current");
    require(layouts[2] == layouts[3], "a C laid out unlike D is not emulated");
    require(a.columns() == b.rows() && a.rows() == d.rows() && b.columns() == d.columns(),
            "the sizes of a cuBLASLt product do not agree");
    require(a.stored.batch == d.stored.batch && b.stored.batch == d.stored.batch,
            "the batch counts of a cuBLASLt product do not agree");
    require(d.stored.batch >= 1 && d.stored.batch <= 65535, "a batch count is not in 1..65535");
  }

  /// Inputs, workspace and each result count as different threads, so an overlap shows as a race.
  void run(float alpha, void* workspace, size_t workspace_bytes) const {
    actor.thread = 1;
    if (workspace_bytes != 0) {
      touch_global(Use::write, workspace, workspace_bytes);
      std::memset(workspace, 0xff, workspace_bytes);
    }
    for (int64_t member = 0; member < d.stored.batch; ++member) {
      actor.thread = 0;
      a.touch(Use::read, member);
      b.touch(Use::read, member);
      actor.thread = 2 + (member % 1021);
      d.touch(Use::write, member);
      multiply(member, alpha);
    }
  }

  void multiply(int64_t member, float alpha) const {
    for (int64_t column = 0; column < d.columns(); ++column) {
      for (int64_t row = 0; row < d.rows(); ++row) {
        double sum = 0;
        for (int64_t i = 0; i < a.columns(); ++i) {
          sum += double{a.data[a.offset(member, row, i)]} * b.data[b.offset(member, i, column)];
        }
        const_cast<float*>(d.data)[d.offset(member, row, column)] = static_cast<float>(alpha * sum);
      }
    }
  }

  Operand a, b, d;
};

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "cublasStatus_t %d", status);
  return text;
}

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
  require(type == CUDA_R_32F, "only f32 matrices are emulated");
  require(std::min(rows, cols) > 0 && std::max(rows, cols) <= std::numeric_limits<int32_t>::max(),
          "a matrix is empty, or too large for cuBLASLt");
  require(ld >= static_cast<int64_t>(rows), "a leading dimension is less than the number of rows");
  *matLayout = new Layout{{}, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld};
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
  require(computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F,
          "only products in true f32 are emulated");
  *matmulDesc = new Description{};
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
  const Heuristic answer = settings().heuristic;
  if (answer == Heuristic::not_supported) return CUBLAS_STATUS_NOT_SUPPORTED;
  *returnAlgoCount = answer == Heuristic::empty ? 0 : 1;
  cublasLtMatmulHeuristicResult_t& result = heuristicResultsArray[0];
  result = {.state = answer == Heuristic::failed_result ? CUBLAS_STATUS_NOT_SUPPORTED
                                                        : CUBLAS_STATUS_SUCCESS};
  if (answer == Heuristic::found) {
    Needs needs = static_cast<Preference*>(preference)->needs;
    result.workspaceSize = needs.workspace = std::min<uint64_t>(needs.workspace, 4096);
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
  require(C == D && *static_cast<const float*>(beta) == 0, "adding to a product is not emulated");
  const Matmul matmul(lightHandle, computeDesc, {Adesc, Bdesc, Cdesc, Ddesc}, {A, B, D});
  Needs needs;
  assign(needs, algo, sizeof(needs));
  require(needs.alignment[0] != 0, "an algorithm did not come from cuBLASLt's heuristic");
  matmul.a.require_alignment(needs.alignment[0]);
  matmul.b.require_alignment(needs.alignment[1]);
  matmul.d.require_alignment(std::max(needs.alignment[2], needs.alignment[3]));
  require(
      workspaceSizeInBytes >= needs.workspace && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
      "cuBLASLt's workspace is too small or misaligned");
  if (workspaceSizeInBytes != 0) {
    require_memory(stream->gpu, workspace, workspaceSizeInBytes, "cuBLASLt's workspace");
  }
  const float scale = *static_cast<const float*>(alpha);
  enqueue(stream, {.name = "cublasLtMatmul",
                   .run = [=] { matmul.run(scale, workspace, needs.workspace); }});
  return CUBLAS_STATUS_SUCCESS;
}
