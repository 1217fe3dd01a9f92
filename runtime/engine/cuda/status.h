// Turns the status codes of NVIDIA's libraries into an Error that says what was being done.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "runtime/base/error.h"

namespace meshc::runtime::cuda {

struct NcclError : Error {
  using Error::Error;
};

/// `action` completes "cannot ...".
void check(cudaError_t status, const char* action);
void check(cublasStatus_t status, const char* action);
/// ncclInProgress is no failure.
void check(ncclResult_t status, const char* action);

/// Of NCCL or cuBLASLt, which number their versions alike.
std::string dotted_version(size_t code);

/// Drops the status: a release fails only after an error that has been reported already.
template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

/// Owns a handle of one of those libraries.
template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

}  // namespace meshc::runtime::cuda
