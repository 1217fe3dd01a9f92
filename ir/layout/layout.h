// Meshes, layout rules and the placement of one tensor, as Mesh TensorFlow defines them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace meshc {

inline constexpr int64_t kMaxDevices = int64_t{1} << 20;
inline constexpr size_t kMaxMeshRank = 8;
inline constexpr size_t kMaxTensorRank = 12;

/// A named size: one dimension of a mesh or of a tensor.
struct Extent {
  std::string name;
  int64_t size;
  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

/// Splits `dimension` over these mesh dimensions, outermost first.
struct Rule {
  std::string dimension;
  std::vector<std::string> axes;
  /// As in "node+gpu".
  std::string target() const;
  bool operator==(const Rule&) const = default;
};
using Rules = std::vector<Rule>;

/// Positions in the mesh, outermost first.
using Axes = std::vector<int64_t>;

/// Why a tensor cannot be placed.
struct Misfit {
  enum class Kind : uint8_t { AmbiguousRules, SharedMeshDimension, Indivisible, SplitAxis };
  Kind kind;
  /// Mesh TensorFlow's text.
  std::string message;
  /// The dimensions at fault: two for SharedMeshDimension, otherwise one.
  Extents dimensions;
};

struct Layout {
  Extents mesh;
  Rules rules;
  /// A dimension that no rule names takes the rules of the one that it follows.
  std::map<std::string, std::string, std::less<>> follows;

  /// The dimensions that are dealt to their devices in several rounds, rather than cut once.
  std::map<std::string, int64_t, std::less<>> rounds;

  int64_t roundsOf(std::string_view dimension) const;
  int64_t deviceCount() const;
  /// The number of devices along `axes`.
  int64_t ways(const Axes& axes) const;
  /// Where device `rank` lies along `axes`.
  int64_t indexOf(int64_t rank, const Axes& axes) const;
  std::vector<std::string> namesOf(const Axes& axes) const;

  /// The mesh dimensions that `rule` names, leaving out those that the mesh lacks.
  Axes axesOf(const Rule& rule) const;
  /// The rules that split `dimension` on this mesh. More than one is a misfit.
  Rules rulesFor(std::string_view dimension) const;
  Axes axesOf(std::string_view dimension) const;
  /// `axesOf` without the mesh dimensions of size 1, along which nothing moves.
  Axes splittingAxesOf(std::string_view dimension) const;

  /// Every misfit of `shape`, the one that Mesh TensorFlow would report first.
  std::vector<Misfit> check(const Extents& shape) const;
  /// As in `TensorLayout(None, 0)`.
  std::string describePlacement(const Extents& shape) const;
};

/// As in `Shape[a=2, b=3]`.
std::string describeShape(const Extents& shape);

}  // namespace meshc
