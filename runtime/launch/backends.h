// Which library carries each mesh dimension.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/base/world.h"
#include "runtime/launch/launcher.h"

namespace meshc::runtime {

/// What this executable can use.
struct Libraries {
  MpiFlavor mpi;
  bool gloo, nccl;
};

std::string_view name_of(Backend backend);

/// One for each mesh dimension, from the text of --backend; those of size 1 get `local`. With no
/// `launcher`, one process runs the mesh. Throws `UsageError` at a choice that cannot work.
std::vector<Backend> choose_backends(std::string_view flag, const Mesh& mesh,
                                     const std::optional<Launcher>& launcher,
                                     const Libraries& libraries);

}  // namespace meshc::runtime
