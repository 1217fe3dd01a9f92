// Precedes every generated program that the script `build` compiles, and is precompiled.
#include "kernels/cuda/lanes.cuh"
#include "runtime/engine/cuda/target.cuh"

// It is the program's longest function and runs once, on the host.
[[gnu::optimize("O0"), gnu::no_sanitize("thread", "alignment", "bounds")]]
static void describe(meshc::runtime::Program& program);
