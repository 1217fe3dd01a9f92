// The part of CUDA's runtime library that programs use. Anything else fails to link.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"
#include "tests/emulator/transfers.h"

using namespace meshc::emulator;

/// The type behind cudaEvent_t.
struct CUevent_st {
  struct Record {
    cudaStream_t stream;
    bool reached = false;
    Clock clock;
  };

  int gpu;
  std::shared_ptr<Record> latest;
};

namespace {

void require_no_collectives() {
  require(!collectives_in_use(), "allocating or freeing can deadlock once collectives are in use");
}

cudaError_t free_memory(void* memory) {
  const auto lock = lock_machine();
  require_no_collectives();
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
  *count = settings().gpus;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (device < 0 || device >= settings().gpus) return cudaErrorInvalidDevice;
  *prop = {.name = "emulated GPU"};
  prop->major = settings().capability / 10;
  prop->minor = settings().capability % 10;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= settings().gpus) return cudaErrorInvalidDevice;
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
  *free = *total - allocated_bytes(current_gpu());
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  const auto lock = lock_machine();
  require_no_collectives();
  const size_t free = settings().memory_bytes - allocated_bytes(current_gpu());
  if (size > free) return cudaErrorMemoryAllocation;
  *devPtr = allocate(current_gpu(), size);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  const auto lock = lock_machine();
  require_no_collectives();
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
  const auto copy = [=, queued = std::vector(first, first + (from_host ? count : 0))] {
    require(std::equal(queued.begin(), queued.end(), first),
            "the host changed a copy's source before the copy had run");
    touch_global(Use::read, src, count);
    touch_global(Use::write, dst, count);
    std::memcpy(dst, src, count);
  };
  enqueue(stream, {.name = "a copy", .run = copy});
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned int flags) {
  const auto lock = lock_machine();
  require(flags == cudaStreamNonBlocking, "blocking streams are not emulated");
  *pStream = create_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = lock_machine();
  destroy_stream(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  if (!stream->queue.empty() && choose(2) == 0) return cudaErrorNotReady;
  return finish(stream) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(finish(stream), "waiting with no deadline for work that needs a peer");
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int /*flags*/) {
  *event = new CUevent_st{.gpu = current_gpu()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = lock_machine();
  require_stream(stream);
  require(event->gpu == stream->gpu, "recording an event on another GPU's stream");
  const auto record = std::make_shared<CUevent_st::Record>(CUevent_st::Record{.stream = stream});
  event->latest = record;
  enqueue(stream, {.name = "an event", .run = [record] {
                     record->reached = true;
                     record->clock = record->stream->clock;
                   }});
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int /*flags*/) {
  const auto lock = lock_machine();
  require_stream(stream);
  const auto record = event->latest;
  require(record != nullptr, "waiting for an event that was never recorded");
  enqueue(stream, {.name = "a wait for an event",
                   .run = [=] { stream->clock.join(record->clock); },
                   .ready = [=] { return record->reached; },
                   .awaited = [=] { return std::vector{record->stream}; }});
  return cudaSuccess;
}
