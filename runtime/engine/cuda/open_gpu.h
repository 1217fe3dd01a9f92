// A GPU as the engine sees it.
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

/// The code of one of `Program::functions`.
using GpuFunction = std::function<void(Gpu&, Collectives&)>;

/// With graphs, a function is queued kernel by kernel at its first call and captured at its second,
/// and from then on its graph is launched. So only those two use the `Collectives` that they get.
class OpenGpu final : public Device {
 public:
  OpenGpu(Gpu& gpu, const std::vector<GpuFunction>& functions, Communicators& communicators,
          const RunSettings& settings);

  void write(int64_t offset, const void* from, int64_t bytes) override {
    gpu_.write(offset, from, bytes);
  }
  void read(int64_t offset, void* to, int64_t bytes) override { gpu_.read(offset, to, bytes); }
  void call(int function, Collectives& collectives) override;
  Collectives& collectives() override { return gpu_.collectives(); }
  int64_t allocated_bytes() const override { return gpu_.program().arena_bytes; }
  int64_t measure_gpu_bytes() override;
  void* address(int64_t offset) override { return gpu_.arena() + offset; }
  std::vector<Interval> take_intervals() override { return gpu_.timeline().take(); }

 private:
  struct Routine {
    const GpuFunction& calls;
    bool has_run = false;
    std::optional<StepGraph> graph;
    Streams::Markers markers;
  };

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
  std::vector<Routine> routines_;  ///< By function.
};

}  // namespace meshc::runtime::cuda
