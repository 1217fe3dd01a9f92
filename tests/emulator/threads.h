// Runs a kernel: its blocks one after another, and a block's threads as fibers, all in random
// order.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace meshc::emulator {

struct Kernel {
  void (*run)(const void* parameters);
  std::shared_ptr<const void> parameters;
  size_t parameter_bytes;
  dim3 blocks, threads;
};

void launch(const Kernel& kernel, cudaStream_t stream);

struct Position {
  uint3 thread, block, threads, blocks;
};

// For a kernel's threads. `line` tells one barrier, shuffle or ballot from another.
[[gnu::const]] Position position();
[[gnu::const]] int lane();
void barrier(int line);
uint32_t shuffle(uint32_t mask, uint32_t value, int source, int line);
uint32_t ballot(uint32_t mask, bool vote, int line);

/// What a thread may access besides device memory, shared memory and constants.
struct PrivateMemory {
  const void* stack_top;
  const void* parameters;
  size_t parameter_bytes;
};

/// Null unless this host thread is running a kernel's own code.
inline thread_local const PrivateMemory* in_kernel = nullptr;

}  // namespace meshc::emulator
