// A mesh dimension cuts the row-major sequence of a tensor's entries at a level: the product of the
// sizes to the left of the dimension that it splits. Two shapes whose cuts lie at the same levels
// give every device the same entries. So a reshape first moves the cuts, in whichever of the two
// shapes can express both sets, and is then local.

#include "ir/named/reshard.h"

#include "ir/spmd/ops.h"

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
  Placement result(to.size());
  for (const auto [i, axes] : llvm::enumerate(placement)) {
    for (const auto [j, dim] : llvm::enumerate(to)) {
      if (!axes.empty() && numElements(to.take_front(j)) == numElements(from.take_front(i)) &&
          dim.size % layout.ways(axes) == 0) {
        result[j] = axes;
      }
    }
  }
  return result;
}

bool uses(const Placement& placement, const Axes& axes) {
  return llvm::any_of(placement, [&](const Axes& own) {
    return std::ranges::find_first_of(own, axes) != own.end();
  });
}

/// Moves a tensor between two placements of one shape. Each step is correct by itself: it never
/// gives a mesh dimension to a second tensor dimension, nor a tensor dimension a second cut.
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
  bool isMisplaced(size_t i) const { return !current[i].empty() && current[i] != wanted[i]; }

  bool takeOwnSlice() {
    for (size_t i = 0; i < current.size(); ++i) {
      if (!current[i].empty() || wanted[i].empty() || uses(current, wanted[i])) continue;
      current[i] = wanted[i];
      x = b.ownSlice(x, nameOf(i), wanted[i]);
      return true;
    }
    return false;
  }

  bool moveToOtherDimension() {
    for (size_t i = 0; i < current.size(); ++i) {
      const size_t j = llvm::find(wanted, current[i]) - wanted.begin();
      if (!isMisplaced(i) || j == wanted.size() || !current[j].empty()) continue;
      Dims dims(dimsOf(x));
      dims[i].size *= b.layout.ways(current[i]);
      dims[j].size /= b.layout.ways(current[i]);
      x = spmd::AllToAllOp::create(b, typeOf(x).withDims(dims), x, current[i], nameOf(j),
                                   nameOf(i));
      std::swap(current[i], current[j]);
      return true;
    }
    return false;
  }

  /// Exchanging two mesh dimensions of one size exchanges whole slices.
  bool swapAxes() {
    for (size_t i = 0; i < current.size(); ++i) {
      if (!isMisplaced(i) || current[i].size() != 1 || wanted[i].size() != 1 ||
          b.layout.ways(current[i]) != b.layout.ways(wanted[i])) {
        continue;
      }
      const int64_t from = current[i][0], to = wanted[i][0];
      x = spmd::PermuteOp::create(b, x.getType(), x, Axes{std::min(from, to), std::max(from, to)},
                                  0, true);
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
        if (!isMisplaced(i) || (!anyAxes && uses(wanted, current[i]))) continue;
        x = b.allGather(x, nameOf(i), std::exchange(current[i], {}));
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
