#include "runtime/engine/cuda/open_gpu.h"

#include <utility>

namespace meshc::runtime::cuda {

OpenGpu::OpenGpu(Gpu& gpu, const std::vector<GpuFunction>& functions, Communicators& communicators,
                 const RunSettings& settings)
    : gpu_(gpu), communicators_(communicators), graphs_(settings.graphs) {
  for (const GpuFunction& function : functions) routines_.push_back({function});
  gpu.select();
  if (gpu.collectives().needs_host()) host_ = settings.world->connect(gpu.program());
  gpu.collectives().use_host(host_.get());
}

int64_t OpenGpu::measure_gpu_bytes() {
  gpu_.drain();
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "measure a GPU's memory");
  return static_cast<int64_t>(total - free);
}

/// The first call lets NCCL and cuBLASLt set up what they leave until its first use.
void OpenGpu::call(int function, Collectives& collectives) {
  Routine& routine = routines_[function];
  if (!graphs_ || !std::exchange(routine.has_run, true)) return queue(routine, collectives);
  const StepGraph& graph = routine.graph ? *routine.graph : capture(routine, collectives);
  gpu_.streams().rewind_markers(routine.markers);
  graph.launch();
}

void OpenGpu::queue(const Routine& routine, Collectives& collectives) {
  gpu_.streams().clear_markers();
  routine.calls(gpu_, collectives);
  gpu_.timeline().end_step();
}

/// Making a graph allocates, which can wait for another GPU's collective that waits for this one.
const StepGraph& OpenGpu::capture(Routine& routine, Collectives& collectives) {
  pause();
  const StepGraph& graph =
      routine.graph.emplace(gpu_.streams().compute(), [&] { queue(routine, collectives); });
  routine.markers = gpu_.streams().skip_markers();
  pause();
  return graph;
}

void OpenGpu::pause() {
  gpu_.drain();
  communicators_.barrier(gpu_.rank(), "the other devices to capture the step");
}

}  // namespace meshc::runtime::cuda
