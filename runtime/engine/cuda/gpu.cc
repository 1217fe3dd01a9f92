#include "runtime/engine/cuda/gpu.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/types.h"

namespace meshc::runtime::cuda {
namespace {

int64_t input_bytes(const Function& function) {
  int64_t total = 0;
  for (const Input& input : function.inputs) {
    int64_t bytes = size_of(input.type);
    for (const Dimension& dimension : input.shape) bytes *= dimension.local_size;
    total += bytes;
  }
  return total;
}

int64_t most_input_bytes(const Program& program) {
  int64_t most = 0;
  for (const Function& function : program.functions) most = std::max(most, input_bytes(function));
  return most;
}

}  // namespace

Gpu::Gpu(const Program& program, Placement placement, const RunSettings& settings,
         Communicators& communicators, ConvertFloatKeys convert, CudnnAttention cudnn)
    : program_(program),
      placement_(placement),
      streams_(communicators, placement.rank, assign_streams(program, *settings.world)),
      timeline_(streams_, settings.trace),
      memory_(allocate_on_gpu(placement.gpu, Products::kWorkspaceBytes + program.arena_bytes)),
      staging_bytes_(kStagingBytes + (2 * most_input_bytes(program))),
      staging_(allocate_pinned(staging_bytes_)),
      products_(program.products, settings.tf32, memory_.get(), streams_.compute()),
      cudnn_(std::move(cudnn)),
      collectives_(program, *settings.world, streams_, timeline_,
                   {communicators, placement.rank, convert}) {}

void Gpu::write(int64_t offset, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (staged_ == staging_bytes_) drain();
    const int64_t piece = std::min(bytes - done, staging_bytes_ - staged_);
    std::byte* staging = staging_.get() + staged_;
    std::memcpy(staging, static_cast<const std::byte*>(from) + done, piece);
    check(cudaMemcpyAsync(arena() + offset + done, staging, piece, cudaMemcpyHostToDevice,
                          streams_.compute()),
          "copy to a GPU");
    staged_ += piece;
    done += piece;
  }
}

void Gpu::read(int64_t offset, void* to, int64_t bytes) {
  if (bytes == 0) drain();
  for (int64_t done = 0; done < bytes; done += staging_bytes_) {
    const int64_t piece = std::min(bytes - done, staging_bytes_);
    // The stream has read what `write` staged by the time that this copy overwrites it.
    check(cudaMemcpyAsync(staging_.get(), arena() + offset + done, piece, cudaMemcpyDeviceToHost,
                          streams_.compute()),
          "copy from a GPU");
    drain();
    std::memcpy(static_cast<std::byte*>(to) + done, staging_.get(), piece);
  }
}

void Gpu::drain() {
  streams_.drain(streams_.compute());
  staged_ = 0;
}

}  // namespace meshc::runtime::cuda
