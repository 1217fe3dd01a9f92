// These tests prepare GPUs without a client, which would set the environment first.
#include "runtime/engine/cuda/preflight.h"

namespace meshc::runtime::cuda {
namespace {

[[gnu::constructor]] void expect_several_gpus() {
  set_default_variables({.mesh = {{"x", 2}, {"y", 2}}, .groups = {{0}, {1}}});
}

}  // namespace
}  // namespace meshc::runtime::cuda
