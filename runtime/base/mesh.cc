#include "runtime/base/mesh.h"

#include <cstddef>
#include <ranges>

namespace meshc::runtime {
namespace {

int rank_at(const Mesh& mesh, const std::vector<int>& position) {
  int64_t rank = 0;
  for (size_t axis = 0; axis < mesh.size(); ++axis)
    rank = (rank * mesh[axis].size) + position[axis];
  return static_cast<int>(rank);
}

}  // namespace

int device_count(const Mesh& mesh) {
  int64_t count = 1;
  for (const MeshDimension& dimension : mesh) count *= dimension.size;
  return static_cast<int>(count);
}

std::string mesh_text(const Mesh& mesh) {
  std::string text;
  for (const auto& [name, size] : mesh) {
    text.append(text.empty() ? "" : ",").append(name).append(":").append(std::to_string(size));
  }
  return text;
}

std::vector<int> coordinates(const Mesh& mesh, int rank) {
  std::vector<int> position(mesh.size());
  for (size_t axis = mesh.size(); axis-- > 0;) {
    const int size = static_cast<int>(mesh[axis].size);
    position[axis] = rank % size;
    rank /= size;
  }
  return position;
}

int group_size(const Mesh& mesh, const Axes& axes) {
  int64_t size = 1;
  for (const int axis : axes) size *= mesh[axis].size;
  return static_cast<int>(size);
}

int group_index(const Mesh& mesh, const Axes& axes, int rank) {
  const std::vector<int> position = coordinates(mesh, rank);
  int64_t index = 0;
  for (const int axis : axes) index = (index * mesh[axis].size) + position[axis];
  return static_cast<int>(index);
}

std::vector<int> group_members(const Mesh& mesh, const Axes& axes, int rank) {
  std::vector<int> position = coordinates(mesh, rank);
  std::vector<int> members(group_size(mesh, axes));
  for (size_t index = 0; index < members.size(); ++index) {
    int rest = static_cast<int>(index);
    for (const int axis : std::views::reverse(axes)) {
      const int size = static_cast<int>(mesh[axis].size);
      position[axis] = rest % size;
      rest /= size;
    }
    members[index] = rank_at(mesh, position);
  }
  return members;
}

}  // namespace meshc::runtime
