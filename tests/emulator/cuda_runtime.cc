// The part of CUDA's runtime library that programs use. Anything else fails to link.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "tests/emulator/graphs.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"
#include "tests/emulator/transfers.h"

using namespace meshc::emulator;

namespace {

bool exists(int gpu) { return gpu >= 0 && gpu < std::ssize(visible_gpus()); }

void require_waitable(cudaStream_t stream) {
  require_stream(stream);
  require_no_capture("waiting for a stream");
  require(stream->capture == nullptr, "illegal capture: waiting for a stream that is captured");
}

void require_can_allocate() {
  require_no_capture("allocating or freeing");
  require(!collectives_in_use(), "allocating or freeing can deadlock once collectives are in use");
}

size_t free_bytes() {
  const int64_t used = allocated_bytes(current_gpu()) + communicator_bytes(current_gpu());
  return std::max<int64_t>(settings().memory_bytes - used, 0);
}

cudaError_t free_memory(void* memory) {
  const auto lock = lock_machine();
  require_can_allocate();
  finish_all_streams();
  release(memory);
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = settings().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(visible_gpus().size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  *prop = {.name = "emulated GPU"};
  const int number = visible_gpus()[device];
  std::memcpy(prop->uuid.bytes, &number, sizeof(number));
  prop->totalGlobalMem = settings().memory_bytes;
  prop->major = settings().capability / 10;
  prop->minor = settings().capability % 10;
  return cudaSuccess;
}

/// In a domain that no real device has.
cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  std::snprintf(pciBusId, len, "ffff:%02x:00.0", visible_gpus()[device]);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_gpu();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  current_gpu() = device;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "cudaError_t %d", error);
  return text;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto lock = lock_machine();
  *total = settings().memory_bytes;
  *free = free_bytes();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  const auto lock = lock_machine();
  require_can_allocate();
  if (size > free_bytes()) return cudaErrorMemoryAllocation;
  *devPtr = allocate(current_gpu(), size);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  const auto lock = lock_machine();
  require_can_allocate();
  *ptr = allocate(kPinned, size);
  return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) { return free_memory(devPtr); }
cudaError_t cudaFreeHost(void* ptr) { return free_memory(ptr); }

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  const bool from_host = kind == cudaMemcpyHostToDevice;
  require_memory(from_host ? kPinned : stream->gpu, src, count, "a copy's source");
  require_memory(kind == cudaMemcpyDeviceToHost ? kPinned : stream->gpu, dst, count,
                 "a copy's destination");
  require(!overlap(dst, count, src, count), "a copy's source and destination overlap");
  const auto* first = static_cast<const char*>(src);
  submit(stream, [=](cudaStream_t lane) {
    const auto copy = [=, queued = std::vector(first, first + (from_host ? count : 0))] {
      require(std::equal(queued.begin(), queued.end(), first),
              "the host changed a copy's source before the copy had run");
      touch_global(Use::read, src, count);
      touch_global(Use::write, dst, count);
      std::memcpy(dst, src, count);
    };
    enqueue(lane, {.name = "a copy", .run = copy});
  });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned int flags) {
  const auto lock = lock_machine();
  require(flags == cudaStreamNonBlocking, "blocking streams are not emulated");
  *pStream = create_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned int flags,
                                         int /*priority*/) {
  return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = lock_machine();
  destroy_stream(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto lock = lock_machine();
  require_waitable(stream);
  if (!stream->queue.empty() && choose(2) == 0) return cudaErrorNotReady;
  return finish(stream) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = lock_machine();
  require_waitable(stream);
  require(finish(stream), "waiting with no deadline for work that needs a peer");
  return cudaSuccess;
}
