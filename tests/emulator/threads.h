// Runs a kernel: its blocks one after another, and a block's threads as fibers, all in random
// order.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace meshc::emulator {

inline constexpr int kWarp = 32;

struct Bytes {
  const void* data;
  size_t size;
};

struct Kernel {
  const void* function;
  void (*run)(const void* parameters);
  Bytes parameters;
  dim3 blocks, threads;
  size_t shared_bytes;
};

/// Copies the parameters. `arguments` has each of them again, with its padding zeroed.
void launch(Kernel kernel, std::initializer_list<Bytes> arguments, cudaStream_t stream);
/// Sets a kernel's limit on dynamic shared memory, on the current GPU.
void allow_shared(const void* function, size_t bytes);

struct Position {
  uint3 thread, block, threads, blocks;
};

// For a kernel's threads. `line` tells one barrier, shuffle or ballot from another.
[[gnu::const]] Position position();
[[gnu::const]] int lane();
void barrier(int line);
uint32_t shuffle(uint32_t mask, uint32_t value, int source, int line);
uint32_t ballot(uint32_t mask, bool vote, int line);

/// Once all lanes of the warp have come, calls `instruction` with the operands of each.
using WarpInstruction = void (*)(void* const* operands);
void execute_as_warp(WarpInstruction instruction, void* operands, int line);

/// cp.async. The data arrives only when the same thread waits.
void copy_async(void* to, const void* from, size_t bytes, bool present);
void wait_for_copies();

/// What a thread may access besides device memory, shared memory and constants.
struct PrivateMemory {
  const void* stack_top;
  const void* parameters;
  size_t parameter_bytes;
};

/// Null unless this host thread is running a kernel's own code.
inline thread_local const PrivateMemory* in_kernel = nullptr;

}  // namespace meshc::emulator
