#include "ir/layout/layout.h"

#include <algorithm>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace meshc {
namespace {

std::string pythonString(llvm::StringRef text) {
  const char quote = text.contains('\'') && !text.contains('"') ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\') result += '\\';
    result += c;
  }
  return result + quote;
}

std::string pythonSet(const Rules& rules) {
  auto pair = [](const Rule& rule) {
    return "(" + pythonString(rule.dimension) + ", " + pythonString(rule.target()) + ")";
  };
  return "{" + llvm::join(llvm::map_to_vector<4>(rules, pair), ", ") + "}";
}

std::string pythonTuple(const std::vector<std::string>& items) {
  return "(" + llvm::join(items, ", ") + (items.size() == 1 ? ",)" : ")");
}

}  // namespace

std::string Rule::target() const { return llvm::join(axes, "+"); }

int64_t Layout::roundsOf(std::string_view dimension) const {
  const auto found = rounds.find(dimension);
  return found == rounds.end() ? 1 : found->second;
}

int64_t Layout::deviceCount() const {
  int64_t count = 1;
  for (const Extent& extent : mesh) count *= extent.size;
  return count;
}

int64_t Layout::ways(const Axes& axes) const {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= mesh[axis].size;
  return count;
}

int64_t Layout::indexOf(int64_t rank, const Axes& axes) const {
  int64_t index = 0;
  for (const int64_t axis : axes) {
    int64_t coordinate = rank;
    for (const Extent& faster : llvm::drop_begin(mesh, axis + 1)) coordinate /= faster.size;
    index = index * mesh[axis].size + coordinate % mesh[axis].size;
  }
  return index;
}

std::vector<std::string> Layout::namesOf(const Axes& axes) const {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const int64_t axis : axes) names.push_back(mesh[axis].name);
  return names;
}

Axes Layout::axesOf(const Rule& rule) const {
  Axes axes;
  for (const std::string& name : rule.axes) {
    const auto found = std::ranges::find(mesh, name, &Extent::name);
    if (found != mesh.end()) axes.push_back(found - mesh.begin());
  }
  return axes;
}

Rules Layout::rulesFor(std::string_view dimension) const {
  const auto leader = follows.find(dimension);
  if (leader != follows.end() && std::ranges::count(rules, dimension, &Rule::dimension) == 0) {
    dimension = leader->second;
  }
  Rules found;
  for (const Rule& rule : rules) {
    if (rule.dimension == dimension && !axesOf(rule).empty()) found.push_back(rule);
  }
  return found;
}

Axes Layout::axesOf(std::string_view dimension) const {
  const Rules found = rulesFor(dimension);
  return found.empty() ? Axes{} : axesOf(found.front());
}

Axes Layout::splittingAxesOf(std::string_view dimension) const {
  Axes axes = axesOf(dimension);
  std::erase_if(axes, [&](int64_t axis) { return mesh[axis].size == 1; });
  return axes;
}

std::vector<Misfit> Layout::check(const Extents& shape) const {
  std::vector<Misfit> misfits;
  Extents placed;
  for (const Extent& dim : shape) {
    const size_t ruleCount = rulesFor(dim.name).size();
    if (ruleCount == 1) placed.push_back(dim);
    if (ruleCount <= 1) continue;
    misfits.push_back(
        {Misfit::Kind::AmbiguousRules,
         "Tensor dimension maps to multiple mesh dimensions tensor_dimension=Dimension(name=" +
             pythonString(dim.name) + ", size=" + std::to_string(dim.size) +
             ") mesh_shape=" + describeShape(mesh) + " layout=" + pythonSet(rules),
         {dim}});
  }
  for (const auto [i, second] : llvm::enumerate(placed)) {
    const Axes axes = axesOf(second.name);
    for (const Extent& first : llvm::ArrayRef(placed).take_front(i)) {
      if (std::ranges::find_first_of(axes, axesOf(first.name)) == axes.end()) continue;
      misfits.push_back(
          {Misfit::Kind::SharedMeshDimension,
           "Two Tensor Dimensions may not map to the same Mesh Dimension: layout=LayoutRules" +
               pythonSet(rules) + " tensor_shape=" + describeShape(shape) +
               " mesh_shape=" + describeShape(mesh) + " ",
           {first, second}});
    }
  }
  for (const Extent& dim : placed) {
    if (dim.size % ways(axesOf(dim.name)) == 0) continue;
    misfits.push_back({Misfit::Kind::Indivisible,
                       "Tensor dimension size not divisible by mesh dimension size: tensor_shape=" +
                           describeShape(shape) + " tensor_layout=" + describePlacement(shape),
                       {dim}});
  }
  return misfits;
}

std::string Layout::describePlacement(const Extents& shape) const {
  std::vector<std::string> entries;
  for (const Extent& dim : shape) {
    std::vector<std::string> axes;
    for (const int64_t axis : axesOf(dim.name)) axes.push_back(std::to_string(axis));
    if (axes.empty()) axes.emplace_back("None");
    entries.push_back(axes.size() == 1 ? axes.front() : pythonTuple(axes));
  }
  return "TensorLayout" + pythonTuple(entries);
}

std::string describeShape(const Extents& shape) {
  auto item = [](const Extent& dim) { return dim.name + "=" + std::to_string(dim.size); };
  return "Shape[" + llvm::join(llvm::map_to_vector<4>(shape, item), ", ") + "]";
}

}  // namespace meshc
