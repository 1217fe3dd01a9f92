// The GPUs of one process as a Target.
//
// Allocating or freeing can wait for a collective on another GPU, which may be waiting for the
// caller. So `prepare` allocates for all GPUs before any is opened, and only the destructor frees.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/gpu.h"
#include "runtime/engine/cuda/open_gpu.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

class Node : public Target {
 public:
  Node(std::vector<GpuFunction> functions, ConvertFloatKeys convert,
       std::vector<SelfCheck> checks = {})
      : functions_(std::move(functions)), convert_(convert), checks_(std::move(checks)) {}
  ~Node() override;

  void set_environment(const Program& program) const override;
  void prepare(const Program& program, const RunSettings& settings) override;
  std::unique_ptr<Device> open(int rank) override;
  void abort() override;
  bool has_nccl() const override { return true; }
  std::string describe_device(int rank) const override;
  std::string describe_libraries() const override;

 private:
  CudnnAttention choose_attention() const;
  void connect();

  std::vector<GpuFunction> functions_;
  ConvertFloatKeys convert_;
  std::vector<SelfCheck> checks_;
  Program program_{};
  RunSettings settings_;
  bool prepared_ = false;
  std::map<int, std::unique_ptr<Gpu>> gpus_;  ///< By rank.
  /// Declared last, so that collectives have ended before their memory is freed.
  std::optional<Communicators> communicators_;
};

}  // namespace meshc::runtime::cuda
