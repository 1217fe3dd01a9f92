// A kernel runs in stages. A stage's sweep computes the reductions and stores the outputs that need
// no reduction of that stage or a later one. Values of the row alone are computed between sweeps.

#include "passes/fuse/kernel_builder.h"

#include "ir/named/strides.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

class KernelBuilder : public ElementBuilder {
 public:
  KernelBuilder(const LoopGroup& group, const Anchors& anchors)
      : ElementBuilder(group.members.back().getLoc(), group.members.back().getContext()),
        group(group),
        anchors(anchors),
        rows(withoutUnits(without(group.domain, group.columns))),
        columns(withoutUnits(common(group.domain, group.columns))) {
    if (group.dividesColumns()) rows = join(group.parts, rows);
    // A scalar kernel still has a loop, of one turn.
    if (rows.empty() && !group.reducesInnermost()) rows.push_back({getStringAttr(""), 1});
  }

  BuiltKernel run() {
    int lastStage = 0;
    for (const Value member : group.members) {
      int stage = 0;
      for (const auto& [leaf, elsewhere] : anchors.leavesOf(member)) {
        if (!stages.contains(leaf)) {
          inputs.insert(leaf);
        } else {
          stage = std::max(stage, stages[leaf] + (leaf.getDefiningOp<ReduceOp>() ? 1 : 0));
        }
      }
      lastStage = std::max(lastStage, stages[member] = stage);
    }
    createKernel();
    for (int stage = 0; stage <= lastStage; ++stage) buildStage(stage);
    for (const Value output : group.outputs) {
      if (isOfRow(output)) element(output);
    }
    for (const Value output : group.outputs) {
      if (isOfRow(output)) store(output);
    }
    return {kernel, inputs.takeVector()};
  }

  Value element(Value tensor) override {
    const bool ofRow = isOfRow(tensor);
    if (const Value known = (ofRow ? rowValues : sweepValues).lookup(tensor)) return known;
    const InsertionGuard guard(*this);
    if (ofRow && sweep) setInsertionPoint(sweep);
    const Value value = inputs.contains(tensor) || stored.contains(tensor)
                            ? load(tensor, {}, {}, 0, {})
                            : cast<Fusible>(tensor.getDefiningOp()).buildElement(*this);
    return (ofRow ? rowValues : sweepValues)[tensor] = value;
  }

  Value position(StringAttr dim) override {
    const Value index = indices.lookup(dim);
    return index ? index : arith::ConstantIndexOp::create(*this, 0);
  }

  Value elementAt(Value tensor, StringAttr dim, Value index, int64_t before) override {
    auto bound = [&](arith::CmpIPredicate predicate, int64_t limit) {
      return arith::CmpIOp::create(*this, predicate, index,
                                   arith::ConstantIndexOp::create(*this, limit));
    };
    const Value above = bound(arith::CmpIPredicate::sge, before);
    const Value below = bound(arith::CmpIPredicate::slt, before + sizeAlong(tensor, dim));
    return load(tensor, dim, index, before, arith::AndIOp::create(*this, above, below));
  }

  Value random(Value key, Value index, uint64_t id) override {
    return loop::RandomOp::create(*this, getF32Type(), key, index, id);
  }

 private:
  bool isOfRow(Value tensor) const { return common(columns, dimsOf(tensor)).empty(); }

  void createKernel() {
    const bool reduces = !group.columns.empty();
    kernel = loop::KernelOp::create(*this, reduces ? "reduce" : "map", inputs.size(), sizesOf(rows),
                                    sizesOf(columns), group.reducesInnermost(),
                                    numElements(group.parts));
    Block* body = createBlock(&kernel.getRegion());
    for (const Value tensor : llvm::concat<const Value>(inputs, group.outputs)) {
      // A boolean takes a byte.
      const Type element = elementOf(tensor).isInteger(1) ? getI8Type() : elementOf(tensor);
      buffers[tensor] = body->addArgument(MemRefType::get(ShapedType::kDynamic, element), getLoc());
    }
    for (const Dimension dim : rows)
      indices[dim.name] = body->addArgument(getIndexType(), getLoc());
  }

  void buildStage(int stage) {
    SmallVector<Value> reduces, sumsOfRows, outputs;
    SmallVector<Type> types;
    SmallVector<Attribute> reductions;
    for (const Value member : group.members) {
      if (stages[member] != stage) continue;
      Operation* op = member.getDefiningOp();
      if (isa<PartialReduceOp>(op) && kernel.dividesRows()) {
        sumsOfRows.push_back(member);
      } else if (isa<ReduceOp, PartialReduceOp>(op)) {
        reduces.push_back(member);
        types.push_back(elementOf(member));
        reductions.push_back(*op->getInherentAttr("reduction"));
      } else if (group.outputs.contains(member) && !isOfRow(member)) {
        outputs.push_back(member);
      }
    }
    if (reduces.empty() && sumsOfRows.empty() && outputs.empty()) return;

    sweep = loop::SweepOp::create(*this, types, getArrayAttr(reductions));
    Block* body = createBlock(&sweep.getRegion());
    for (const Dimension dim : columns)
      indices[dim.name] = body->addArgument(getIndexType(), getLoc());
    auto termOf = [&](Value total) { return element(total.getDefiningOp()->getOperand(0)); };
    const auto terms = llvm::map_to_vector(reduces, termOf);
    for (const Value sum : sumsOfRows)
      loop::AccumulateOp::create(*this, termOf(sum), buffers.at(sum));
    // All loads come before the stores, so that an output can replace an input.
    for (const Value output : outputs) element(output);
    for (const Value output : outputs) store(output);
    loop::YieldOp::create(*this, terms);

    for (const auto [reduce, total] : llvm::zip(reduces, sweep.getResults()))
      rowValues[reduce] = total;
    stored.insert_range(outputs);
    sweepValues.clear();
    setInsertionPointAfter(std::exchange(sweep, nullptr));
  }

  struct Access {
    SmallVector<Value> indices;
    SmallVector<int64_t> strides;
  };

  /// This position in `tensor`, but at `index` along `moved`.
  Access access(Value tensor, StringAttr moved = {}, Value index = {}) {
    const Strides strides = stridesOf(tensor);
    Access result;
    for (const Dimension dim : withoutUnits(dimsOf(tensor))) {
      result.indices.push_back(dim.name == moved ? index : indices.at(dim.name));
      result.strides.push_back(strides.at(dim.name));
    }
    return result;
  }

  Value load(Value tensor, StringAttr moved, Value index, int64_t before, Value condition) {
    const Value buffer = buffers.at(tensor);
    const Type type = cast<MemRefType>(buffer.getType()).getElementType();
    const Access at = access(tensor, moved, index);
    const Value value =
        loop::LoadOp::create(*this, type, buffer, at.indices, condition, at.strides,
                             before == 0 ? 0 : -before * stridesOf(tensor).lookup(moved));
    if (typeOf(tensor).isNarrow())
      return arith::ExtFOp::create(*this, getF32Type(), value, nullptr);
    return type == elementOf(tensor) ? value : arith::TruncIOp::create(*this, getI1Type(), value);
  }

  void store(Value output) {
    Value value = element(output);
    if (value.getType().isInteger(1)) value = arith::ExtUIOp::create(*this, getI8Type(), value);
    if (typeOf(output).isNarrow()) value = createOrFold<arith::TruncFOp>(elementOf(output), value);
    const Access at = access(output);
    loop::StoreOp::create(*this, value, buffers.at(output), at.indices, at.strides);
  }

  const LoopGroup& group;
  const Anchors& anchors;
  Dims rows, columns;
  SetVector<Value, SmallVector<Value>> inputs;
  DenseMap<Value, int> stages;

  loop::KernelOp kernel;
  loop::SweepOp sweep;
  DenseMap<Value, Value> buffers, rowValues, sweepValues;
  DenseMap<StringAttr, Value> indices;
  /// Outputs of earlier sweeps, which later ones load rather than compute again.
  DenseSet<Value> stored;
};

}  // namespace

BuiltKernel buildKernel(const LoopGroup& group, const Anchors& anchors) {
  return KernelBuilder(group, anchors).run();
}

}  // namespace meshc
