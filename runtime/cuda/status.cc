#include "runtime/cuda/status.h"

#include "runtime/messages.h"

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
  fail("NCCL cannot {}: {}; run with NCCL_DEBUG=WARN to see why", action,
       ncclGetErrorString(status));
}

}  // namespace meshc::runtime::cuda
