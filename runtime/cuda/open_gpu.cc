#include "runtime/cuda/open_gpu.h"

#include <utility>

namespace meshc::runtime::cuda {

OpenGpu::OpenGpu(Gpu& gpu, const Step& step, Communicators& communicators,
                 const RunSettings& settings)
    : gpu_(gpu), step_(step), communicators_(communicators), graphs_(settings.graphs) {
  gpu.select();
  if (gpu.collectives().needs_host()) host_ = settings.world->connect(gpu.program());
  gpu.collectives().use_host(host_.get());
}

/// The first step lets NCCL and cuBLASLt set up what they leave until its first use.
void OpenGpu::step(Collectives& collectives) {
  if (!graphs_ || !std::exchange(has_run_, true)) return queue(collectives);
  if (!graph_) capture(collectives);
  gpu_.streams().rewind_milestones();
  graph_->launch();
}

void OpenGpu::queue(Collectives& collectives) {
  gpu_.streams().clear_milestones();
  step_(gpu_, collectives);
  gpu_.timeline().end_step();
}

/// Making a graph allocates, which can wait for another GPU's collective that waits for this one.
void OpenGpu::capture(Collectives& collectives) {
  pause();
  graph_.emplace(gpu_.streams().compute(), [&] { queue(collectives); });
  gpu_.streams().skip_milestones();
  pause();
}

void OpenGpu::pause() {
  gpu_.drain();
  communicators_.meet(gpu_.rank(), "the other devices to capture the step");
}

}  // namespace meshc::runtime::cuda
