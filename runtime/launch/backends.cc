#include "runtime/launch/backends.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>
#include <string>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

constexpr std::array<std::string_view, 4> kNames{"local", "nccl", "mpi", "gloo"};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw UsageError(fmt::format(format, std::forward<Args>(args)...));
}

Backend backend_named(const std::string& name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) refuse("--backend takes local, mpi, gloo or nccl, not '{}'", name);
  return static_cast<Backend>(found - kNames.begin());
}

/// By mesh dimension; a name that stands alone is kept under "".
std::map<std::string, Backend> parse(std::string_view flag, const Mesh& mesh) {
  std::vector<std::string> dimensions(mesh.size());
  std::ranges::transform(mesh, dimensions.begin(), &MeshDimension::name);
  std::map<std::string, Backend> chosen;
  std::istringstream items{std::string(flag)};
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    const bool named = equals != std::string::npos;
    const std::string dimension = named ? item.substr(0, equals) : "";
    if (named && std::ranges::count(dimensions, dimension) == 0) {
      refuse("--backend names '{}', but the mesh's dimensions are {}", dimension,
             list_names(dimensions));
    }
    if (!chosen.emplace(dimension, backend_named(named ? item.substr(equals + 1) : item)).second) {
      refuse("--backend chooses twice for {}", named ? dimension : "the whole mesh");
    }
  }
  return chosen;
}

void check(Backend backend, const Mesh& mesh, const std::optional<Launcher>& launcher,
           const Libraries& libraries) {
  const int devices = device_count(mesh);
  if (backend == Backend::nccl && !libraries.nccl) {
    refuse("--backend nccl needs GPUs; build with --target cuda, or choose mpi or gloo");
  }
  if (backend == Backend::mpi && libraries.mpi == MpiFlavor::absent) {
    refuse("this executable was built without MPI; install libopenmpi-dev and build it again");
  }
  if (backend == Backend::gloo && !libraries.gloo) {
    refuse("this executable was built without Gloo; install libgloo-dev and build it again");
  }
  if (!launcher) {
    if (backend < Backend::mpi || devices == 1) return;
    refuse(
        "--backend {} connects processes, and this one is alone; start {} with a launcher, as in "
        "`mpirun -np {}`, or leave --backend out",
        name_of(backend), devices, devices);
  }
  if (backend == Backend::local) {
    refuse(
        "--backend local runs the whole mesh in one process, but {} started {}; run it without a "
        "launcher, or leave --backend out",
        launcher->name, devices);
  }
  if (backend == Backend::mpi && !launcher->starts(libraries.mpi)) {
    refuse("{} does not start this executable's MPI; use {}, or --backend gloo", launcher->name,
           libraries.mpi == MpiFlavor::open_mpi ? "Open MPI's mpirun, or srun --mpi=pmix"
                                                : "its own mpiexec, or srun --mpi=pmi2");
  }
}

Backend default_backend(const std::optional<Launcher>& launcher, const Libraries& libraries) {
  if (!launcher) return Backend::local;
  if (libraries.nccl) return Backend::nccl;
  return launcher->starts(libraries.mpi) ? Backend::mpi : Backend::gloo;
}

}  // namespace

std::string_view name_of(Backend backend) { return kNames[static_cast<size_t>(backend)]; }

std::vector<Backend> choose_backends(std::string_view flag, const Mesh& mesh,
                                     const std::optional<Launcher>& launcher,
                                     const Libraries& libraries) {
  std::map<std::string, Backend> chosen = parse(flag, mesh);
  for (const auto& [dimension, backend] : chosen) check(backend, mesh, launcher, libraries);
  chosen.emplace("", default_backend(launcher, libraries));
  std::vector<Backend> backends(mesh.size(), Backend::local);
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    if (!launcher || mesh[axis].size == 1) continue;
    backends[axis] = chosen.at(chosen.contains(mesh[axis].name) ? mesh[axis].name : "");
    check(backends[axis], mesh, launcher, libraries);
  }
  return backends;
}

}  // namespace meshc::runtime
