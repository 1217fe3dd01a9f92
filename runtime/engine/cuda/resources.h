// What the runtime takes from CUDA, for the calling thread's GPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = Owned<std::byte*, cudaFree>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

/// A lower number is a higher priority.
Stream create_stream(int priority = 0);
Event create_event(unsigned flags = cudaEventDisableTiming);
/// `gpu` names the current GPU in the message for too little memory.
DeviceMemory allocate_on_gpu(int gpu, int64_t bytes);
PinnedMemory allocate_pinned(int64_t bytes);

}  // namespace meshc::runtime::cuda
