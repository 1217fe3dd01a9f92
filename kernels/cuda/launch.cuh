// The only header that starts kernels or speaks PTX. The emulator replaces it and nothing else, so
// every other file of device code takes CUDA's built-ins from here.
#pragma once

#include <cuda_runtime.h>

namespace meshc::kernels::cuda {

template <class... Parameters, class... Arguments>
[[nodiscard]] cudaError_t launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                                 cudaStream_t stream, const Arguments&... arguments) {
  const cudaLaunchConfig_t config{.gridDim = blocks, .blockDim = threads, .stream = stream};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace meshc::kernels::cuda
