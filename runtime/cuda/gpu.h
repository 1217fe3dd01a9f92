// Everything that a program holds on one GPU. All its work goes to one stream, in program order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/communicators.h"
#include "runtime/cuda/nccl_collectives.h"
#include "runtime/cuda/products.h"
#include "runtime/cuda/status.h"
#include "runtime/program.h"

namespace meshc::runtime::cuda {

class Gpu {
 public:
  /// Pinned host memory, through which copies run without holding up the host or other GPUs.
  static constexpr int64_t kStagingBytes = int64_t{8} << 20;

  /// Makes GPU `rank` the calling thread's, and allocates all that it will ever need.
  Gpu(const Program& program, int rank, bool tf32, Communicators& communicators,
      ConvertFloatKeys convert);

  const Program& program() const { return program_; }
  int rank() const { return rank_; }
  cudaStream_t stream() const { return stream_.get(); }
  std::byte* arena() const { return memory_.get() + Products::kWorkspaceBytes; }
  const Products& products() const { return products_; }
  Collectives& collectives() { return collectives_; }

  /// `from` may be reused on return.
  void write(int64_t offset, const void* from, int64_t bytes);
  void read(int64_t offset, void* to, int64_t bytes);

 private:
  /// Waits for the stream, which frees the whole staging buffer.
  void drain();

  const Program& program_;
  int rank_;
  Communicators& communicators_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  /// cuBLASLt's workspace, then the arena.
  Owned<std::byte*, cudaFree> memory_;
  Owned<std::byte*, cudaFreeHost> staging_;
  /// Queued copies may still read the staging buffer up to here.
  int64_t staged_ = 0;
  Products products_;
  NcclCollectives collectives_;
};

}  // namespace meshc::runtime::cuda
