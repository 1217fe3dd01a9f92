// A function whose inputs and outputs are small enough for every process to hold whole.
// Floats are given by their bits.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/engine/engine.h"

namespace meshc::runtime {

class HostCall {
 public:
  HostCall(Engine& engine, const Function& function);

  /// Sets an element, by its row-major index. Others are zero in each run. An input that the
  /// compiler has found no use for is ignored.
  void set(std::string_view input, int64_t index, int32_t word);
  void run(const StepScalars& scalars);
  /// Every device must have all of it.
  std::span<const int32_t> output(std::string_view name) const;

 private:
  Engine& engine_;
  const Function& function_;
  std::vector<std::vector<int32_t>> inputs_, outputs_;
};

}  // namespace meshc::runtime
