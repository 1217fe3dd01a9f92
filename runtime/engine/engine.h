// Runs a program's functions on the devices of this process. It reads no flag, handles no signal,
// never prints and never exits: every fault is an exception.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/engine/device/device_threads.h"
#include "runtime/engine/invocation.h"
#include "runtime/engine/weights/given_weights.h"

namespace meshc::runtime {

class Engine {
 public:
  /// Opens the devices of a target that has been prepared for `program` and `world`. All three
  /// must outlive the engine. Under a launcher, all processes make every call.
  Engine(const Program& program, Target& target, World& world,
         FirstThread first = FirstThread::callers);

  const Program& program() const { return program_; }
  World& world() const { return world_; }
  /// For what concerns no function, such as saving the variables.
  DeviceThreads& devices() { return devices_; }

  /// Once, before any function is called. What `given` lacks starts from its initial values, which
  /// depend on `seed`. `given` may be null.
  void load_weights(const GivenWeights* given, uint64_t seed);

  /// Calls `work(Invocation&)` on the threads of all devices at once, and waits for all. Each must
  /// start the function equally often. Only the first call for a function allocates.
  template <class Work>
  void run(std::string_view function, const Work& work) {
    const int position = position_of(function);
    devices_.run([&](int rank, Device& device) { work(invocation(position, rank, device)); });
  }

 private:
  int position_of(std::string_view function) const;
  Invocation& invocation(int function, int rank, Device& device);

  const Program& program_;
  World& world_;
  DeviceThreads devices_;
  std::vector<std::unique_ptr<Invocation>> invocations_;  ///< By function, then by device.
};

}  // namespace meshc::runtime
