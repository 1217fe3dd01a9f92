#pragma once

namespace meshc::kernels {

/// Pauses in a loop that waits, which last about as long as it takes to sleep and be woken.
inline constexpr int kSpins = 4000;

inline void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace meshc::kernels
