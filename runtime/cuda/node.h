// The GPUs of one process as a Target. Device r of the mesh is the process's GPU r.
//
// Allocating or freeing can wait for a collective on another GPU, which may be waiting for the
// caller. So `prepare` allocates for all GPUs before any is opened, and only the destructor frees.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/cuda/communicators.h"
#include "runtime/cuda/gpu.h"
#include "runtime/device.h"

namespace meshc::runtime::cuda {

class Node : public Target {
 public:
  using Step = std::function<void(Gpu&, Collectives&)>;
  /// Tries kernels on the current GPU and throws if they are wrong. It may allocate.
  using Check = void (*)(cudaStream_t);

  /// No wait for a GPU or its peers lasts longer than `deadline`.
  Node(Step step, ConvertFloatKeys convert, std::chrono::milliseconds deadline,
       std::vector<Check> checks = {})
      : step_(std::move(step)),
        convert_(convert),
        checks_(std::move(checks)),
        communicators_(deadline) {}

  void prepare(const Program& program, const RunSettings& settings) override;
  std::unique_ptr<Device> open(int rank) override;
  void abort() override { communicators_.abort(); }

 private:
  Step step_;
  ConvertFloatKeys convert_;
  std::vector<Check> checks_;
  Program program_{};
  std::vector<std::unique_ptr<Gpu>> gpus_;
  /// Declared last, so that collectives have ended before their memory is freed.
  Communicators communicators_;
};

}  // namespace meshc::runtime::cuda
