#include "runtime/engine/cuda/resources.h"

#include "runtime/base/messages.h"

namespace meshc::runtime::cuda {

Stream create_stream(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "create a stream");
  return Stream(stream);
}

Event create_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return Event(event);
}

DeviceMemory allocate_on_gpu(int gpu, int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure a GPU's memory");
    constexpr double kGiB = 1 << 30;
    fail(
        "GPU {} has {:.2f} GiB free of {:.2f} GiB, and the program needs {:.2f} GiB; stop other "
        "processes on it, reduce the batch, or split the model over more devices",
        gpu, free / kGiB, total / kGiB, bytes / kGiB);
  }
  check(status, "allocate device memory");
  return DeviceMemory(static_cast<std::byte*>(memory));
}

PinnedMemory allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "allocate pinned host memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace meshc::runtime::cuda
