// Everything that a program holds on one GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/cudnn_attention.h"
#include "runtime/engine/cuda/gpu_collectives.h"
#include "runtime/engine/cuda/placement.h"
#include "runtime/engine/cuda/products.h"
#include "runtime/engine/cuda/resources.h"
#include "runtime/engine/cuda/streams.h"
#include "runtime/engine/cuda/timeline.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

class Gpu {
 public:
  /// Pinned host memory, through which copies run without holding up the host or other GPUs. There
  /// is this much beyond the inputs of two steps: the one that runs, and the one that is
  /// prefetched.
  static constexpr int64_t kStagingBytes = int64_t{8} << 20;

  /// Allocates all the memory that it will ever need. The placement's GPU must be the calling
  /// thread's.
  Gpu(const Program& program, Placement placement, const RunSettings& settings,
      Communicators& communicators, ConvertFloatKeys convert, CudnnAttention cudnn);

  const Program& program() const { return program_; }
  int rank() const { return placement_.rank; }
  /// Among the GPUs that this process sees.
  int number() const { return placement_.gpu; }
  std::byte* arena() const { return memory_.get() + Products::kWorkspaceBytes; }
  /// Scratch memory that any call on the compute stream may overwrite, cuBLASLt's or ours.
  std::span<std::byte> workspace() const { return {memory_.get(), Products::kWorkspaceBytes}; }
  const Products& products() const { return products_; }
  const CudnnAttention& cudnn() const { return cudnn_; }
  Streams& streams() { return streams_; }
  Timeline& timeline() { return timeline_; }
  GpuCollectives& collectives() { return collectives_; }

  /// Makes this GPU the calling thread's.
  void select() const { check(cudaSetDevice(placement_.gpu), "select a GPU"); }

  /// The stream for a step's next kernel.
  cudaStream_t stream() {
    streams_.pace();
    timeline_.enter(Interval::Activity::compute);
    return streams_.compute();
  }

  /// Queues the copy behind the steps that were started. `from` may be reused on return.
  void write(int64_t offset, const void* from, int64_t bytes);
  void read(int64_t offset, void* to, int64_t bytes);

  /// Waits for the compute stream, which frees the whole staging buffer.
  void drain();

 private:
  const Program& program_;
  Placement placement_;
  Streams streams_;
  Timeline timeline_;
  /// The workspace, then the arena.
  DeviceMemory memory_;
  int64_t staging_bytes_;
  PinnedMemory staging_;
  /// Queued copies may still read the staging buffer up to here.
  int64_t staged_ = 0;
  Products products_;
  CudnnAttention cudnn_;
  GpuCollectives collectives_;
};

}  // namespace meshc::runtime::cuda
