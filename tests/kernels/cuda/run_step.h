// Runs a step on one emulated GPU, the way a generated program does.
#pragma once

#include <functional>

#include "runtime/engine/cuda/target.cuh"

namespace meshc::kernels::testing {

using runtime::cuda::Worker;

inline void run_step(runtime::Program program, const std::function<void(Worker&)>& step,
                     const runtime::RunSettings& settings = {}) {
  program.arch = "sm_90";
  runtime::cuda::Machine machine({[&](Worker& device, runtime::Collectives&) { step(device); }});
  machine.prepare(program, settings);
  const auto device = machine.open(0);
  device->call(0, device->collectives());
}

}  // namespace meshc::kernels::testing
