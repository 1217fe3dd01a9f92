#include "runtime/cuda/status.h"

#include <string>

#include "runtime/device.h"

namespace meshc::runtime::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw Error(std::string("CUDA cannot ") + action + ": " + cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(std::string("cuBLASLt cannot ") + action + ": " + cublasLtGetStatusString(status));
}

void check(ncclResult_t status, const char* action) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw Error(std::string("NCCL cannot ") + action + ": " + ncclGetErrorString(status) +
              "; run with NCCL_DEBUG=WARN to see why");
}

}  // namespace meshc::runtime::cuda
