#include "ir/spmd/device_builder.h"

#include "ir/spmd/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc::spmd {

Expr DeviceBuilder::deviceIndex(const Axes& axes) {
  Expr index = constant(0, getI32Type());
  for (const int64_t axis : axes) {
    const Expr coordinate{this, CoordinateOp::create(*this, index.value.getType(), axis)};
    index = axis == axes.front() ? coordinate : index * layout.mesh[axis].size + coordinate;
  }
  return index;
}

Expr DeviceBuilder::allReduce(Reduction reduction, Value x, const Axes& axes) {
  if (axes.empty()) return {this, x};
  if (elementOf(x).isInteger(1)) {
    // Only a gather leaves booleans partial, and then one device at most holds true.
    return convert(allReduce(reduction, convert({this, x}, getI32Type()), axes), getI1Type());
  }
  return {this, AllReduceOp::create(*this, x.getType(), reduction, x, axes)};
}

Expr DeviceBuilder::allGather(Value x, StringAttr dim, const Axes& axes) {
  if (axes.empty()) return {this, x};
  const Dimension whole{dim, sizeAlong(x, dim) * layout.ways(axes)};
  return {this, AllGatherOp::create(*this, resized(x, whole), x, axes, dim)};
}

Expr DeviceBuilder::ownSlice(Value x, StringAttr dim, const Axes& axes) {
  if (axes.empty()) return {this, x};
  const Dimension part{dim, sizeAlong(x, dim) / layout.ways(axes)};
  return {this, OwnSliceOp::create(*this, resized(x, part), x, axes, dim)};
}

Expr DeviceBuilder::allToAll(Value x, StringAttr split, StringAttr concat, const Axes& axes) {
  Dims dims(dimsOf(x));
  for (Dimension& dim : dims) {
    if (dim.name == concat) dim.size *= layout.ways(axes);
    if (dim.name == split) dim.size /= layout.ways(axes);
  }
  return {this, AllToAllOp::create(*this, typeOf(x).withDims(dims), x, axes, split, concat)};
}

Expr DeviceBuilder::permute(Value x, const Axes& axes, int64_t shift, bool transpose) {
  return {this, PermuteOp::create(*this, x.getType(), x, axes, shift, transpose)};
}

}  // namespace meshc::spmd
