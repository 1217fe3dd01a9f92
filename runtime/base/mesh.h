// Where a device stands in the mesh and in its groups.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

using Mesh = std::vector<MeshDimension>;

/// Of one process.
inline constexpr int kMostLocalDevices = 256;

int device_count(const Mesh& mesh);

/// As --mesh takes it: "batch:2,model:4".
std::string mesh_text(const Mesh& mesh);

/// One coordinate for each mesh dimension.
std::vector<int> coordinates(const Mesh& mesh, int rank);

/// How many devices differ only along `axes`.
int group_size(const Mesh& mesh, const Axes& axes);

/// The index of `rank` among the devices that differ from it only along `axes`.
int group_index(const Mesh& mesh, const Axes& axes, int rank);

/// The ranks of those devices, in the order of their indices.
std::vector<int> group_members(const Mesh& mesh, const Axes& axes, int rank);

}  // namespace meshc::runtime
