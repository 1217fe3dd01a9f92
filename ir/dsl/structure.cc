// The ops that index, rename and move entries.

#include "ir/dsl/recorder.h"

using namespace meshc::named;

namespace meshc {
namespace {

/// `x`, with `fill` outside the positions from `begin` up to `end` along `dim`, where it has zeros.
Tensor fillOutside(Recorder& r, Expr x, Dimension dim, int64_t begin, int64_t end, double fill) {
  if (fill == 0) return r.wrap(x);
  const Expr position = r.b.iota(dim);
  const Expr inside =
      named::apply<AndOp>(compare(Comparison::ge, position, begin),
                          compare(Comparison::lt, position, std::min(end, dim.size)));
  return r.wrap(select(inside, x, r.value(fill, elementOf(x))));
}

Expr checkedIds(Recorder& r, Tensor tensor, const Dim& dim) {
  const Expr ids = r.value(tensor, DType::i32, "ids");
  if (has(dimsOf(ids), r.dimension(dim).name)) {
    r.fail("the ids have the dimension {0} that they index; rename it in one of the two", dim.name);
  }
  return ids;
}

}  // namespace

Tensor iota(const Dim& dim, Where where) {
  Recorder& r = Recorder::at(where);
  return r.wrap(r.b.iota(r.dimension(dim)));
}

Tensor gather(Tensor table, Tensor ids, const Dim& dim, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr entries = r.value(table), positions = checkedIds(r, ids, dim);
  r.checkMeeting(dimsOf(entries), dimsOf(positions));
  return r.wrap(named::gather(entries, positions, r.dimensionOf(entries, dim).name));
}

Tensor contract_routed(Tensor x, Tensor table, Tensor ids, const Dim& experts, const Shape& dims,
                       Where where) {
  Recorder& r = Recorder::at(where);
  const Expr given = r.value(x, DType::f32, "x"),
             matrices = r.value(table, DType::f32, "the table");
  const Expr picks = checkedIds(r, ids, experts);
  const Dimension indexed = r.dimensionOf(matrices, experts);
  for (const Dim& dim : dims) {
    r.dimensionOf(given, dim);
    r.dimensionOf(matrices, dim);
  }
  r.checkMeeting(dimsOf(given), dimsOf(picks));
  const Dims inputs = r.dimensions(dims),
             rows = unite(without(dimsOf(given), inputs), dimsOf(picks));
  r.checkMeeting(rows, dimsOf(matrices));
  if (has(inputs, indexed.name) || !common(rows, dimsOf(matrices)).empty()) {
    r.fail(
        "the table {0} needs {1} and the summed dimensions apart, and none of the rows' {2}; "
        "rename those",
        r.describe(dimsOf(matrices)), experts.name, r.describe(rows));
  }
  if (numElements(rows) > kMaxDimensionSize / 2)
    r.fail("contract_routed takes at most {0} rows", kMaxDimensionSize / 2);
  const Dims result = join(rows, without(dimsOf(matrices), join(inputs, indexed)));
  r.checkLimits(join(rows, inputs));
  r.checkLimits(result);
  return r.wrap(RoutedProductOp::create(
      r.b, typeOf(given).withDims(result), named::broadcast(given, join(rows, inputs)), matrices,
      named::broadcast(picks, rows), mlir::ValueRange(), experts.name));
}

Tensor one_hot(Tensor ids, const Dim& dim, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr positions = checkedIds(r, ids, dim);
  const Expr hit = compare(Comparison::eq, positions, r.b.iota(r.dimension(dim)));
  return r.wrap(convert(hit, r.type(DType::f32)));
}

Tensor rename(Tensor x, const Dim& from, const Dim& to, Where where) {
  Recorder& r = Recorder::at(where);
  r.dimensionOf(r.value(x), from);
  Shape shape = x.shape(where);
  std::ranges::replace(shape, from, to);
  return reshape(x, shape, where);
}

Tensor reshape(Tensor x, const Shape& shape, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x);
  const Dims dims = r.dimensions(shape);
  if (numElements(dims) != typeOf(value).getNumElements()) {
    mlir::Operation* op = value.value.getDefiningOp();
    llvm::StringRef name = op != nullptr ? op->getName().stripDialect() : "layer_input";
    if (auto input = llvm::dyn_cast_if_present<InputOp>(op)) name = input.getName();
    if (auto read = llvm::dyn_cast_if_present<ReadOp>(op))
      name = read.lookUpVariable().getStoredName();
    r.fail("Cannot reshape Tensor {0} to shape {1} - sizes differ.\nthe tensor is {2}", name,
           r.describe(dims), r.describe(dimsOf(value)));
  }
  return r.wrap(named::reshape(value, dims));
}

Tensor broadcast(Tensor x, const Shape& shape, Where where) {
  Recorder& r = Recorder::at(where);
  const Dims dims = r.dimensions(shape);
  if (!covers(dims, dimsOf(r.value(x)))) {
    r.fail("cannot broadcast {0} to {1}, which must have all of its dimensions",
           r.describe(dimsOf(r.value(x))), r.describe(dims));
  }
  return r.wrap(named::broadcast(r.value(x), dims));
}

Tensor concat(const std::vector<Tensor>& parts, const Dim& dim, Where where) {
  Recorder& r = Recorder::at(where);
  if (parts.empty()) r.fail("concat needs at least one tensor");
  const NamedType first = typeOf(r.value(parts.front()));
  Dim whole{dim.name, 0};
  llvm::SmallVector<mlir::Value> values;
  for (const Tensor part : parts) {
    const Expr x = r.value(part, first.getElementType());
    const Dimension* own = lookUp(dimsOf(x), r.b.getStringAttr(dim.name));
    if (own == nullptr) r.fail("{0} has no dimension {1}", r.describe(dimsOf(x)), dim.name);
    const Dims ordered = replace(first.getDims(), own->name, *own);
    if (!sameSet(dimsOf(x), ordered)) {
      r.fail("cannot concat {0} and {1}, which may differ only in the size of {2}",
             r.describe(first.getDims()), r.describe(dimsOf(x)), dim.name);
    }
    values.push_back(named::broadcast(x, ordered));
    whole.size += own->size;
  }
  const Dimension joined = r.dimension(whole);
  const NamedType type = first.withDims(replace(first.getDims(), joined.name, joined));
  return r.wrap(ConcatOp::create(r.b, type, values, joined.name));
}

Tensor slice(Tensor x, const Dim& dim, int64_t start, int64_t size, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x);
  const mlir::StringAttr name = r.dimensionOf(value, dim).name;
  if (start < 0 || size < 1 || size > dim.size - start) {
    r.fail("cannot take {0} entries from position {1} of {2}, which has {3}", size, start, dim.name,
           dim.size);
  }
  return r.wrap(named::slice(value, name, start, size));
}

Tensor pad(Tensor x, const Dim& dim, int64_t before, int64_t after, double fill, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x);
  r.dimensionOf(value, dim);
  if (std::min(before, after) < 0 || std::max(before, after) > kMaxDimensionSize) {
    r.fail("cannot pad by {0} and {1}: each must be from 0 to {2}", before, after,
           kMaxDimensionSize);
  }
  const Dimension padded = r.dimension({dim.name, before + dim.size + after});
  const Expr result = named::pad(value, padded, before);
  return fillOutside(r, result, padded, before, before + dim.size, fill);
}

Tensor shift(Tensor x, const Dim& dim, int64_t offset, double fill, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x);
  const Dimension along = r.dimensionOf(value, dim);
  offset = std::clamp(offset, -dim.size, dim.size);
  const Expr result =
      r.b(ShiftOp::create(r.b, typeOf(value), value.value, dim.name, offset, false));
  return fillOutside(r, result, along, offset, dim.size + offset, fill);
}

Tensor roll(Tensor x, const Dim& dim, int64_t offset, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x);
  offset %= r.dimensionOf(value, dim).size;
  return r.wrap(ShiftOp::create(r.b, typeOf(value), value.value, dim.name, offset, true));
}

}  // namespace meshc
