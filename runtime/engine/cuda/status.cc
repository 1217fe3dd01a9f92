#include "runtime/engine/cuda/status.h"

#include "runtime/base/messages.h"
#include "runtime/engine/cuda/nccl_library.h"

namespace meshc::runtime::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  fail("CUDA cannot {}: {}", action, cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLASLt cannot {}: {}", action, cublasLtGetStatusString(status));
}

void check(ncclResult_t status, const char* action) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  // It allocates for a send or an all-to-all only at the first, when the arena has taken its share.
  const char* cause = status == ncclUnhandledCudaError ? ", as when a GPU's memory is full" : "";
  throw NcclError(fmt::format("NCCL cannot {}: {}{}; run with NCCL_DEBUG=WARN to see why", action,
                              nccl().GetErrorString(status), cause));
}

std::string dotted_version(size_t code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace meshc::runtime::cuda
