// Device code is compiled with -fsanitize=thread, which puts a call before every load and store.
// These functions take the place of ThreadSanitizer's library, which knows no blocks or streams.
#include <cstddef>
#include <cstdint>

#include "tests/emulator/memory.h"
#include "tests/emulator/threads.h"

namespace {

using meshc::emulator::Use;

void observe(Use use, const void* address, size_t bytes, const void* code) {
  using namespace meshc::emulator;
  const PrivateMemory* own = in_kernel;
  if (own == nullptr) return;
  if (address >= __builtin_frame_address(0) && address < own->stack_top) return;
  // The linker may have given the emulator instrumented copies of inline functions.
  in_kernel = nullptr;
  if (is_shared(address)) {
    touch_shared(use, address, bytes, code);
  } else if (use == Use::write || !(is_constant(address) ||
                                    overlap(address, 1, own->parameters, own->parameter_bytes))) {
    touch_global(use, address, bytes, code);
  }
  in_kernel = own;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the names are the compiler's.
#define MESHC_OBSERVE(use, bytes)                                   \
  void __tsan_##use##bytes(const void* address) {                   \
    observe(Use::use, address, bytes, __builtin_return_address(0)); \
  }
#define MESHC_OBSERVE_ALL_SIZES(use)                                \
  MESHC_OBSERVE(use, 1)                                             \
  MESHC_OBSERVE(use, 2)                                             \
  MESHC_OBSERVE(use, 4)                                             \
  MESHC_OBSERVE(use, 8)                                             \
  MESHC_OBSERVE(use, 16)                                            \
  void __tsan_##use##_range(const void* address, size_t bytes) {    \
    observe(Use::use, address, bytes, __builtin_return_address(0)); \
  }

extern "C" {
MESHC_OBSERVE_ALL_SIZES(read)
MESHC_OBSERVE_ALL_SIZES(write)

void __tsan_init() {}
void __tsan_func_entry(const void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void** /*slot*/, void* /*table*/) {}

// The compiler hands over the atomics of host code in the same files: static guards and ref counts.
uint8_t __tsan_atomic8_load(const uint8_t* address, int /*order*/) {
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}
uint64_t __tsan_atomic64_load(const uint64_t* address, int /*order*/) {
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}
uint32_t __tsan_atomic32_fetch_add(uint32_t* address, uint32_t value, int /*order*/) {
  return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}
uint32_t __tsan_atomic32_fetch_sub(uint32_t* address, uint32_t value, int /*order*/) {
  return __atomic_fetch_sub(address, value, __ATOMIC_SEQ_CST);
}
}
// NOLINTEND(bugprone-reserved-identifier)
