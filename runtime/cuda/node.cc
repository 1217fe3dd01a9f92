#include "runtime/cuda/node.h"

#include <algorithm>
#include <future>

#include "runtime/cuda/preflight.h"
#include "runtime/launch/binding.h"
#include "runtime/messages.h"

namespace meshc::runtime::cuda {
namespace {

/// Null if nothing stands in the way of graphs.
const char* obstacle_to_graphs(const Program& program, const RunSettings& settings) {
  if (settings.trace) return "--trace times each kernel";
  const auto staged = [&](const Axes& group) { return on_host(*settings.world, group); };
  if (std::ranges::any_of(program.groups, staged)) return "MPI and Gloo exchange through the host";
  return nullptr;
}

}  // namespace

void Node::prepare(const Program& program, const RunSettings& settings) {
  program_ = program;
  settings_ = settings;
  const std::vector<Seat> seats = preflight(program_, *settings.world);
  if (const char* obstacle = obstacle_to_graphs(program, settings);
      obstacle != nullptr && settings.graphs) {
    note("CUDA graphs are off, because {}", obstacle);
    settings_.graphs = false;
  }
  if (settings.world->processes() > 1) bind_near(pci_bus_id(seats.front().gpu));
  communicators_.emplace(seats, settings);
  // Creating a context loads every kernel of cuBLASLt and NCCL, so the GPUs start side by side. The
  // first starts on this thread, whose work is what shows a launcher's other ranks that it is
  // alive.
  std::map<int, std::future<std::unique_ptr<Gpu>>> starting;
  for (const Seat seat : seats) {
    const auto policy = starting.empty() ? std::launch::deferred : std::launch::async;
    starting[seat.rank] = std::async(policy, &Node::start, this, seat);
  }
  for (auto& [rank, gpu] : starting) gpus_[rank] = gpu.get();
  communicators_->connect(program_);
  prepared_ = true;
}

std::unique_ptr<Gpu> Node::start(Seat seat) {
  check(cudaSetDevice(seat.gpu), "select a GPU");
  for (const Check run_check : checks_) run_check(create_stream().get());
  return std::make_unique<Gpu>(program_, seat, settings_, *communicators_, convert_);
}

std::unique_ptr<Device> Node::open(int rank) {
  return std::make_unique<OpenGpu>(*gpus_.at(rank), step_, evaluate_, *communicators_, settings_);
}

void Node::abort() {
  if (communicators_) communicators_->abort();
}

Node::~Node() {
  if (!prepared_) return;
  communicators_->leave_world();
  try {
    for (const auto& [rank, gpu] : gpus_) {
      gpu->select();
      gpu->drain();
    }
    communicators_->close();
  } catch (const std::exception&) {
    // The run has ended and given its verdict.
    communicators_->abort();
  }
}

std::string Node::describe_device(int rank) const { return describe_gpu(gpus_.at(rank)->number()); }

std::string Node::describe_libraries() const { return describe_versions(); }

}  // namespace meshc::runtime::cuda
