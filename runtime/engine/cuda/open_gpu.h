// A GPU as the training loop sees it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/gpu.h"
#include "runtime/engine/cuda/step_graph.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

using Step = std::function<void(Gpu&, Collectives&)>;

/// With graphs, the first step is queued call by call, the second is captured, and from then on the
/// graph is launched. So only the first two steps call the `Collectives` that they are given.
/// The evaluation has a graph of its own.
class OpenGpu final : public Device {
 public:
  OpenGpu(Gpu& gpu, const Step& step, const Step& evaluate, Communicators& communicators,
          const RunSettings& settings);

  void write(int64_t offset, const void* from, int64_t bytes) override {
    gpu_.write(offset, from, bytes);
  }
  void read(int64_t offset, void* to, int64_t bytes) override { gpu_.read(offset, to, bytes); }
  void step(Collectives& collectives) override { run(step_, collectives); }
  void evaluate() override { run(evaluation_, collectives()); }
  Collectives& collectives() override { return gpu_.collectives(); }
  int64_t allocated_bytes() const override { return gpu_.program().arena_bytes; }
  int64_t measure_gpu_bytes() override;
  void* address(int64_t offset) override { return gpu_.arena() + offset; }
  std::vector<Interval> take_intervals() override { return gpu_.timeline().take(); }

 private:
  struct Routine {
    const Step& calls;
    bool has_run = false;
    std::optional<StepGraph> graph;
    Streams::Milestones milestones;
  };

  void run(Routine& routine, Collectives& collectives);
  void queue(const Routine& routine, Collectives& collectives);
  const StepGraph& capture(Routine& routine, Collectives& collectives);
  /// Waits until no GPU of the process has work.
  void pause();

  Gpu& gpu_;
  Communicators& communicators_;
  bool graphs_;
  /// Neither may outlive the device: the one belongs to the world, and NCCL's end waits for the
  /// other.
  std::unique_ptr<Collectives> host_;
  Routine step_, evaluation_;
};

}  // namespace meshc::runtime::cuda
