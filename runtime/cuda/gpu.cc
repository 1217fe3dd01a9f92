#include "runtime/cuda/gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "runtime/device.h"

namespace meshc::runtime::cuda {
namespace {

cudaStream_t create_stream(int gpu) {
  check(cudaSetDevice(gpu), "select a GPU");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return stream;
}

std::byte* allocate_on_gpu(int gpu, int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure a GPU's memory");
    constexpr double kGiB = 1 << 30;
    throw Error(fmt::format(
        "GPU {} has {:.2f} GiB free of {:.2f} GiB, and the program needs {:.2f} GiB; stop other "
        "processes on it, reduce the batch, or split the model over more devices",
        gpu, free / kGiB, total / kGiB, bytes / kGiB));
  }
  check(status, "allocate device memory");
  return static_cast<std::byte*>(memory);
}

std::byte* allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "allocate pinned host memory");
  return static_cast<std::byte*>(memory);
}

}  // namespace

Gpu::Gpu(const Program& program, int rank, bool tf32, Communicators& communicators,
         ConvertFloatKeys convert)
    : program_(program),
      rank_(rank),
      communicators_(communicators),
      stream_(create_stream(rank)),
      memory_(allocate_on_gpu(rank, Products::kWorkspaceBytes + program.arena_bytes)),
      staging_(allocate_pinned(kStagingBytes)),
      products_(program.products, tf32, memory_.get(), stream()),
      collectives_(communicators, rank, stream(), convert) {}

void Gpu::write(int64_t offset, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (staged_ == kStagingBytes) drain();
    const int64_t piece = std::min(bytes - done, kStagingBytes - staged_);
    std::byte* staging = staging_.get() + staged_;
    std::memcpy(staging, static_cast<const std::byte*>(from) + done, piece);
    check(
        cudaMemcpyAsync(arena() + offset + done, staging, piece, cudaMemcpyHostToDevice, stream()),
        "copy to a GPU");
    staged_ += piece;
    done += piece;
  }
}

void Gpu::read(int64_t offset, void* to, int64_t bytes) {
  if (bytes == 0) drain();
  for (int64_t done = 0; done < bytes; done += kStagingBytes) {
    const int64_t piece = std::min(bytes - done, kStagingBytes);
    // The stream has read what `write` staged by the time that this copy overwrites it.
    check(cudaMemcpyAsync(staging_.get(), arena() + offset + done, piece, cudaMemcpyDeviceToHost,
                          stream()),
          "copy from a GPU");
    drain();
    std::memcpy(static_cast<std::byte*>(to) + done, staging_.get(), piece);
  }
}

void Gpu::drain() {
  communicators_.wait(rank_, [&] {
    const cudaError_t status = cudaStreamQuery(stream());
    if (status == cudaErrorNotReady) return false;
    check(status, "run the step");
    return true;
  });
  staged_ = 0;
}

}  // namespace meshc::runtime::cuda
