#include "runtime/engine/cuda/node.h"

#include <algorithm>
#include <functional>
#include <future>

#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/engine/cuda/preflight.h"

namespace meshc::runtime::cuda {
namespace {

/// Null if nothing stands in the way of graphs.
const char* obstacle_to_graphs(const Program& program, const RunSettings& settings) {
  if (settings.trace) return "--trace times each kernel";
  const auto staged = [&](const Axes& group) { return on_host(*settings.world, group); };
  if (std::ranges::any_of(program.groups, staged)) return "MPI and Gloo exchange through the host";
  return nullptr;
}

/// Creating a context may load every kernel of cuBLASLt and NCCL, so the GPUs work side by side.
/// The first works on this thread, whose work is what shows a launcher's other ranks that it is
/// alive.
void on_each_gpu(const std::vector<Placement>& placements,
                 const std::function<void(Placement)>& work) {
  std::vector<std::future<void>> working;
  for (const Placement placement : placements) {
    const auto policy = working.empty() ? std::launch::deferred : std::launch::async;
    working.push_back(std::async(policy, [&work, placement] {
      check(cudaSetDevice(placement.gpu), "select a GPU");
      work(placement);
    }));
  }
  for (std::future<void>& each : working) each.get();
}

}  // namespace

void Node::set_environment(const Program& program) const { set_default_variables(program); }

void Node::prepare(const Program& program, const RunSettings& settings) {
  program_ = program;
  settings_ = settings;
  const std::vector<Placement> placements = preflight(program_, *settings.world);
  if (const char* obstacle = obstacle_to_graphs(program, settings);
      obstacle != nullptr && settings.graphs) {
    note("CUDA graphs are off, because {}", obstacle);
    settings_.graphs = false;
  }
  if (settings.world->processes() > 1) {
    settings.world->take_cores_near(pci_bus_id(placements.front().gpu));
  }
  communicators_.emplace(placements, settings);
  std::map<int, std::optional<CudnnAttention>> attention;
  for (const Placement placement : placements) attention[placement.rank] = std::nullopt;
  on_each_gpu(placements,
              [&](Placement placement) { attention.at(placement.rank) = choose_attention(); });
  if (const std::string& kernels = attention.begin()->second->summary(); !kernels.empty()) {
    // Devices that compute the same value must get the same bits.
    confirm_agreement(*settings.world, {{"attention's kernels (see --attention)", kernels}});
    if (placements.front().rank == 0) note("attention runs on {}", kernels);
  }
  // NCCL takes its memory first. If there is too little, the arena's allocation then fails, and
  // its message says how much is missing.
  connect();
  for (const Placement placement : placements) gpus_[placement.rank] = nullptr;
  on_each_gpu(placements, [&](Placement placement) {
    gpus_.at(placement.rank) =
        std::make_unique<Gpu>(program_, placement, settings_, *communicators_, convert_,
                              std::move(*attention.at(placement.rank)));
  });
  prepared_ = true;
}

CudnnAttention Node::choose_attention() const {
  try {
    for (const SelfCheck run_check : checks_) run_check(create_stream().get(), nullptr);
  } catch (const std::runtime_error& error) {
    fail(
        "ATTENTION ON TENSOR CORES FAILS ITS SELF-CHECK on this GPU: {}; build with --precision "
        "f32, which avoids those kernels, and report this with the GPU's name",
        error.what());
  }
  return {program_.attentions, settings_.attention, checks_, Products::kWorkspaceBytes};
}

void Node::connect() {
  try {
    communicators_->connect(program_);
  } catch (const NcclError& error) {
    // Only hidden GPUs that a cgroup also forbids stop NCCL, and a process cannot tell which it is.
    const int ranks = settings_.world->local_processes(), visible = count_visible_gpus();
    if (visible >= ranks) throw;
    fail(
        "{}. This rank sees {} of the GPUs of its host's {} ranks, and NCCL cannot reach those "
        "that "
        "Slurm or a container confines to another rank; ask for --gpus-per-node in place of "
        "--gpus-per-task, or add --gpu-bind=none",
        error.what(), visible, ranks);
  }
}

std::unique_ptr<Device> Node::open(int rank) {
  return std::make_unique<OpenGpu>(*gpus_.at(rank), functions_, *communicators_, settings_);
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
    // The run has ended and reported its result.
    communicators_->abort();
  }
}

std::string Node::describe_device(int rank) const { return describe_gpu(gpus_.at(rank)->number()); }

std::string Node::describe_libraries() const {
  return describe_versions(communicators_->uses_nccl());
}

}  // namespace meshc::runtime::cuda
