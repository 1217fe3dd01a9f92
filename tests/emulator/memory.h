// Device, pinned and shared memory, with a record of who last touched each word.
#pragma once

#include <cstddef>
#include <cstdint>

namespace meshc::emulator {

/// In the place of a GPU's number.
inline constexpr int kPinned = -1;

enum class Use : uint8_t { read, write };

/// Aligned to 256 bytes, and filled with a pattern that is NaN as a float and -1 as an integer.
void* allocate(int gpu, size_t bytes);
void release(void* memory);
int64_t allocated_bytes(int gpu);

/// Faults, naming `what`, unless the range lies within one allocation of `gpu`.
void require_memory(int gpu, const void* address, size_t bytes, const char* what);

/// Record an access by the running actor, and fault if it is out of bounds or part of a race.
/// `code` is the instruction of a kernel that makes it.
void touch_global(Use use, const void* address, size_t bytes, const void* code = nullptr);
void touch_shared(Use use, const void* address, size_t bytes, const void* code);

/// Between these two, an asynchronous copy is filling shared memory, and any access is a fault.
void begin_shared_copy(const void* address, size_t bytes, const void* code);
void end_shared_copy(const void* address, size_t bytes);

/// The running kernel has the first `dynamic_shared_bytes` of it.
inline constexpr size_t kMostSharedBytes = 227 << 10;
alignas(128) inline std::byte dynamic_shared[kMostSharedBytes];
inline size_t dynamic_shared_bytes = 0;

/// Whether this is zero-initialized static storage, which a kernel knows as `__shared__`.
bool is_shared(const void* address);
/// Whether this is among the executable's code and constants.
bool is_constant(const void* address);

inline bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto x = reinterpret_cast<uintptr_t>(a);
  const auto y = reinterpret_cast<uintptr_t>(b);
  return a_bytes != 0 && b_bytes != 0 && x < y + b_bytes && y < x + a_bytes;
}

}  // namespace meshc::emulator
