#include "runtime/engine/engine.h"

#include "runtime/base/mesh.h"
#include "runtime/engine/weights/initialize.h"

namespace meshc::runtime {

Engine::Engine(const Program& program, Target& target, World& world, FirstThread first)
    : program_(program),
      world_(world),
      devices_(target, world.process(), device_count(program.mesh) / world.processes(), first),
      invocations_(program.functions.size() * devices_.count()) {}

void Engine::load_weights(const GivenWeights* given, uint64_t seed) {
  devices_.run([&](int rank, Device& device) {
    initialize_variables(program_, given, seed, rank, device, world_);
  });
}

int Engine::position_of(std::string_view function) const {
  return static_cast<int>(&function_named(program_, function) - program_.functions.data());
}

Invocation& Engine::invocation(int function, int rank, Device& device) {
  auto& own = invocations_[function * devices_.count() + rank - devices_.first_rank()];
  if (!own) own = std::make_unique<Invocation>(program_, function, rank, device);
  return *own;
}

}  // namespace meshc::runtime
