// A mesh dimension cuts the row-major sequence of a tensor's entries at a level: the product of the
// sizes to the left of the dimension that it splits, times the rounds in which that is dealt out.
// Two shapes whose cuts lie at the same levels give every device the same entries. So a reshape
// first moves the cuts, in whichever of the two shapes can express both sets, and is then local.

#include "ir/named/reshard.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// The axes of each dimension of a shape.
using Placement = SmallVector<Axes>;

Placement placementOf(const LocalBuilder& b, DimsRef dims) {
  return llvm::map_to_vector(dims, [&](Dimension dim) { return b.axesOf(dim); });
}

/// Of `placement` on `from`, the cuts that `to` can hold at the same levels, as a placement on
/// `to`.
Placement translate(const Layout& layout, const Placement& placement, DimsRef from, DimsRef to) {
  auto levelOf = [&](DimsRef dims, size_t i) {
    return numElements(dims.take_front(i)) * layout.roundsOf(dims[i].name.getValue());
  };
  Placement result(to.size());
  for (const auto [i, axes] : llvm::enumerate(placement)) {
    for (const auto [j, dim] : llvm::enumerate(to)) {
      if (!axes.empty() && levelOf(to, j) == levelOf(from, i) &&
          dim.size % (layout.roundsOf(dim.name.getValue()) * layout.ways(axes)) == 0) {
        result[j] = axes;
      }
    }
  }
  return result;
}

bool uses(const Placement& placement, int64_t axis) {
  return llvm::any_of(placement, [&](const Axes& own) { return llvm::is_contained(own, axis); });
}

/// Moves a tensor between two placements of one shape. A step takes the innermost axes off a
/// dimension, or adds unused ones inside its others, so nothing moves along the outer axes that
/// both placements give it.
class Resharder {
 public:
  Resharder(LocalBuilder& b, Value x, Placement current, Placement wanted)
      : b(b), x(x), current(std::move(current)), wanted(std::move(wanted)) {}

  Value run() {
    // From the step that sends least to the one that sends most.
    while (takeOwnSlice() || moveToOtherDimension() || swapAxes() || gatherOne()) {
    }
    return x;
  }

 private:
  StringAttr nameOf(size_t i) const { return dimsOf(x)[i].name; }

  /// The axes that dimension `i` must lose, and those that it must then gain.
  Axes surplus(size_t i) const {
    return {std::ranges::mismatch(current[i], wanted[i]).in1, current[i].end()};
  }
  Axes missing(size_t i) const {
    return {std::ranges::mismatch(current[i], wanted[i]).in2, wanted[i].end()};
  }

  bool takeOwnSlice() {
    for (size_t i = 0; i < current.size(); ++i) {
      Axes axes = missing(i);
      axes.erase(llvm::find_if(axes, [&](int64_t axis) { return uses(current, axis); }),
                 axes.end());
      if (axes.empty() || !surplus(i).empty()) continue;
      llvm::append_range(current[i], axes);
      x = b.ownSlice(x, nameOf(i), axes);
      return true;
    }
    return false;
  }

  /// The innermost axes of dimension `i`, if they are the next that dimension `j` needs.
  Axes movable(size_t i, size_t j) const {
    const Axes offered = surplus(i), needed = missing(j);
    if (needed.empty() || !surplus(j).empty()) return {};
    const Axes axes(llvm::find(offered, needed.front()), offered.end());
    return std::ranges::mismatch(axes, needed).in1 == axes.end() ? axes : Axes();
  }

  bool moveToOtherDimension() {
    for (size_t i = 0; i < current.size(); ++i) {
      for (size_t j = 0; j < current.size(); ++j) {
        const Axes axes = movable(i, j);
        if (axes.empty()) continue;
        x = b.allToAll(x, nameOf(j), nameOf(i), axes);
        current[i].resize(current[i].size() - axes.size());
        llvm::append_range(current[j], axes);
        return true;
      }
    }
    return false;
  }

  /// Exchanging two mesh dimensions of one size exchanges whole slices.
  bool swapAxes() {
    for (size_t i = 0; i < current.size(); ++i) {
      const Axes lost = surplus(i), gained = missing(i);
      if (lost.size() != 1 || gained.size() != 1 || b.layout.ways(lost) != b.layout.ways(gained)) {
        continue;
      }
      const int64_t from = lost[0], to = gained[0];
      x = b.permute(x, {std::min(from, to), std::max(from, to)}, 0, /*transpose=*/true);
      for (Axes& axes : current) std::ranges::replace(axes, to, from);
      current[i] = wanted[i];
      return true;
    }
    return false;
  }

  /// Prefers axes that no dimension wants, as that may make way for a cheaper step.
  bool gatherOne() {
    for (const bool anyAxes : {false, true}) {
      for (size_t i = 0; i < current.size(); ++i) {
        const Axes axes = surplus(i);
        auto first = axes.end();
        while (first != axes.begin() && (anyAxes || !uses(wanted, first[-1]))) --first;
        if (first == axes.end()) continue;
        current[i].resize(current[i].size() - (axes.end() - first));
        x = b.allGather(x, nameOf(i), Axes(first, axes.end()));
        return true;
      }
    }
    return false;
  }

  LocalBuilder& b;
  Value x;
  Placement current, wanted;
};

}  // namespace

Value buildLocalReshape(LocalBuilder& b, Value x, DimsRef from, DimsRef to) {
  const Placement source = placementOf(b, from), target = placementOf(b, to);
  Placement before = translate(b.layout, target, to, from);
  if (translate(b.layout, before, from, to) != target) {
    // Some of the target's cuts exist only in the new shape: carry over all that can be.
    const Placement carried = translate(b.layout, translate(b.layout, source, from, to), to, from);
    if (carried == source) before = source;
  }
  x = Resharder(b, x, source, before).run();

  const Placement after = translate(b.layout, before, from, to);
  Dims local(to);
  for (auto [dim, axes] : llvm::zip(local, after)) dim.size /= b.layout.ways(axes);
  return Resharder(b, reshape(b(x), local), after, target).run();
}

}  // namespace meshc::named
