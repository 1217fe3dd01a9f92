#include "ir/named/halo.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"
#include "ir/named/windows.h"

using namespace mlir;

namespace meshc::named {
namespace {

using Part = ConvolutionPart;

/// A product should have this many rows, however long they are.
constexpr int64_t kFewestPatches = 64;

/// The input, the filter and the output, in the order of `Part`.
using Parts = std::array<Value, 3>;

Parts partsOf(ConvolutionOp op) {
  if (op.getGives() == Part::input) return {op.getResult(), op.getX(), op.getY()};
  if (op.getGives() == Part::filter) return {op.getX(), op.getResult(), op.getY()};
  return {op.getX(), op.getY(), op.getResult()};
}

/// Ignores the one of `parts` that it `gives`.
Expr convolve(Builder& b, Part gives, Type type, Parts parts, ArrayAttr windows) {
  return b(ConvolutionOp::create(b, type, gives, parts[gives == Part::input ? 1 : 0],
                                 parts[gives == Part::output ? 1 : 2], Value(), windows));
}

/// The dimensions that no window slides along, by the tensors that have them.
struct ConvolutionForm {
  explicit ConvolutionForm(ConvolutionOp op) : windows(windowsIn(op.getWindows())) {
    std::tie(input, filter, output) = std::tuple_cat(partsOf(op));
    for (const WindowAttr window : windows) taps.push_back({window.getTaps(), window.getSize()});
    const Dims others = without(dimsOf(input), spaceOf(input, windows));
    batch = without(others, dimsOf(filter));
    groups = common(without(others, batch), dimsOf(output));
    inputs = without(others, dimsOf(output));
    outputs = without(dimsOf(output), dimsOf(input));
  }

  Dims inputOrder() const {
    return join(join(batch, spaceOf(input, windows)), join(groups, inputs));
  }
  Dims outputOrder() const {
    return join(join(batch, spaceOf(output, windows)), join(groups, outputs));
  }
  Dims filterOrder(bool transposed) const {
    return join(join(taps, transposed ? outputs : inputs),
                join(groups, transposed ? inputs : outputs));
  }

  WindowList windows;
  Value input, filter, output;
  Dims taps, batch, groups, inputs, outputs;
};

struct Stretch {
  int64_t first, last;

  int64_t size() const { return last - first + 1; }
  /// The indices below `size` whose multiples of `step` lie in this stretch.
  Stretch steps(int64_t step, int64_t size) const {
    return {std::max<int64_t>(llvm::divideCeilSigned(first, step), 0),
            std::min(llvm::divideFloorSigned(last, step), size - 1)};
  }
};

/// What one block of the tensor that is read through the windows adds to a device's result, which
/// has `type`. A block from other devices meets only some positions and taps, and may meet none.
Value convolveBlock(Builder& b, Part gives, NamedType type, Parts parts, WindowList windows,
                    const HaloBlock& block) {
  const bool transposed = gives == Part::input;
  parts[transposed ? 2 : 0] = block.entries;
  std::optional<std::pair<Dimension, int64_t>> place;
  auto narrow = [&](Part part, StringAttr dim, Stretch kept) {
    Value& tensor = parts[static_cast<size_t>(part)];
    if (part != gives) {
      tensor = slice(b(tensor), dim, kept.first, kept.size());
    } else if (const Dimension whole = *lookUp(type.getDims(), dim); whole.size != kept.size()) {
      place = {whole, kept.first};
      type = type.withDims(replace(type.getDims(), dim, Dimension{dim, kept.size()}));
    }
  };
  for (auto [i, window] : llvm::enumerate(windows)) {
    const StringAttr dim = window.getDim();
    const Stretch held{block.starts[i], block.starts[i] + sizeAlong(block.entries, dim) - 1};
    const int64_t size =
        gives == Part::filter ? sizeAlong(parts[2], dim) : lookUp(type.getDims(), dim)->size;
    Stretch met{0, size - 1}, taps{0, window.getSize() - 1};
    const Stretch &input = transposed ? met : held, &output = transposed ? held : met;
    if (block.beside == i) {
      const int64_t stride = window.getStride(), padding = window.getPadding(),
                    reach = window.getSpan() - 1;
      met = transposed
                ? Stretch{(held.first * stride) - padding, (held.last * stride) - padding + reach}
                      .steps(1, size)
                : Stretch{held.first + padding - reach, held.last + padding}.steps(stride, size);
      taps = Stretch{input.first + padding - (output.last * stride),
                     input.last + padding - (output.first * stride)}
                 .steps(window.getDilation(), window.getSize());
      if (met.size() < 1 || taps.size() < 1) return {};
      narrow(transposed ? Part::input : Part::output, dim, met);
      narrow(Part::filter, window.getTaps(), taps);
    }
    window = window.within(input.first, output.first, taps.first, taps.size());
  }
  const Expr term = convolve(b, gives, type, parts, listOf(windows));
  return place ? pad(term, place->first, place->second) : term;
}

}  // namespace

LogicalResult ConvolutionOp::verify() {
  const auto [input, filter, output] = partsOf(*this);
  if (failed(verifyWindows(*this, windowsIn(getWindows()), input, output))) return failure();
  if (getType().isNarrow() && elementOf(*this) != elementOf(getX()))
    return emitOpError("needs a result of its operands' type, or f32");
  const ConvolutionForm form(*this);
  auto is = [](Value tensor, DimsRef dims) {
    return dims.size() == dimsOf(tensor).size() && sameSet(dimsOf(tensor), dims);
  };
  if (is(input, form.inputOrder()) && is(output, form.outputOrder()) &&
      is(filter, form.filterOrder(false))) {
    return success();
  }
  return emitOpError("needs taps in its filter, and other dimensions in two tensors at one size");
}

Value ConvolutionOp::derivative(unsigned operand, Expr g) {
  Parts parts = partsOf(*this);
  const auto own = static_cast<unsigned>(getGives());
  parts[own] = g;
  return convolve(*g.b, static_cast<Part>(operand < own ? operand : operand + 1),
                  getOperand(operand).getType(), parts, getWindows());
}

ShardingRule ConvolutionOp::getShardingRule() {
  const ConvolutionForm form(*this);
  ShardingRule rule = windowRule(form.windows, form.input, form.output, getGives() == Part::input);
  rule.factors = join(rule.factors, join(form.taps, form.inputs));
  rule.reduced = getGives() == Part::output  ? form.inputs
                 : getGives() == Part::input ? form.outputs
                                             : join(form.batch, spaceOf(form.output, form.windows));
  llvm::append_range(rule.ordered, form.taps);
  return rule;
}

void ConvolutionOp::excludePadding(Padding& padding) {
  const ConvolutionForm form(*this);
  const Dims summed = getShardingRule().reduced;
  padding.refuse(*this, form.taps, "it counts a filter's taps");
  for (OpOperand& operand : getOperation()->getOpOperands()) {
    // Along a window, the two operands may have different sizes.
    const Dims own = llvm::filter_to_vector<4>(dimsOf(operand.get()), [&](Dimension dim) {
      return has(summed, dim.name) || has(spaceOf(form.input, form.windows), dim.name);
    });
    padding.fill(operand, own, 0);
  }
}

/// It is linear, so the device's own slice needs no halo, and each halo adds to the rim. Split taps
/// are gathered, since a filter is far smaller than the partial results would be.
SmallVector<Value> ConvolutionOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const ConvolutionForm form(*this);
  const ShardingRule rule = getShardingRule();
  const Part gives = getGives();
  Halo halo(b, rule.windows);
  NamedType type = b.localType(getType());
  if (gives != Part::filter) type = halo.computedType(getType());
  Parts parts{operands[0], operands[gives == Part::input ? 0 : 1], operands[1]};
  for (const Dimension taps : form.taps) {
    if (gives != Part::filter) parts[1] = b.allGather(parts[1], taps.name, b.axesOf(taps));
    type = type.withDims(replace(type.getDims(), taps.name, taps));
  }
  Value total;
  for (const HaloBlock& block : halo.inBlocks(parts[gives == Part::input ? 2 : 0])) {
    if (const Value term = convolveBlock(b, gives, type, parts, form.windows, block))
      total = total ? (b(total) + b(term)).value : term;
  }
  total = halo.ownPart(total);
  for (const Dimension taps : common(form.taps, dimsOf(total)))
    total = b.ownSlice(total, taps.name, b.axesOf(taps));
  return {b.allReduce(Reduction::sum, total, b.axesOfAll(rule.reduced))};
}

SmallVector<OpOperand*> ConvolutionOp::getMultiplicands() {
  return {&getXMutable(), &getYMutable()};
}

ValueRange ConvolutionOp::getRoundedResults() {
  return canSkipRounding() ? ValueRange(getOperation()->getResults()) : ValueRange();
}

/// A filter's gradient adds up in its own memory, and so is never rounded.
bool ConvolutionOp::canSkipRounding() { return getGives() != Part::filter; }

SmallVector<OpOperand*> ConvolutionOp::getLinearTerms(OpOperand& use) {
  if (use.getOperandNumber() >= 2) return {};
  return {&use};
}

/// The workspace holds the patches and results of some positions, and the filter in another form.
void ConvolutionOp::arrangeOperands() {
  const ConvolutionForm form(*this);
  const bool transposed = getGives() == Part::input;
  SmallVector<Dims, 3> orders{form.inputOrder(), form.filterOrder(transposed), form.outputOrder()};
  Dims* own = &orders[static_cast<size_t>(getGives())];
  reorderResult(*this, *own);
  orders.erase(own);
  makeDense(getXMutable(), orders[0]);
  makeDense(getYMutable(), orders[1]);

  const int64_t wanted = targetOf(*this).getPatchEntries();
  if (wanted == 0 || getWorkspace()) return;
  const int64_t read = numElements(transposed ? form.outputs : form.inputs),
                written = numElements(transposed ? form.inputs : form.outputs);
  const int64_t line = numElements(form.groups) * ((numElements(form.taps) * read) + written);
  const int64_t positions =
      numElements(form.batch) *
      numElements(spaceOf(transposed ? form.input : form.output, form.windows));
  const int64_t lines = std::max(std::min(wanted / line, positions), kFewestPatches);
  Builder b(*this);
  const Dimension entries{b.getStringAttr("entries"),
                          (lines * line) + (2 * typeOf(form.filter).getNumElements())};
  getWorkspaceMutable().assign(ScratchOp::create(b, NamedType::get(b.getF32Type(), entries)));
}

Work ConvolutionOp::getWork(int64_t tile) {
  const ConvolutionForm form(*this);
  const int64_t written = numElements(getGives() == Part::input ? form.inputs : form.outputs);
  const double operations = 2 * entriesOf(getShardingRule().factors);
  const double bytes = bytesOf(ValueRange{getX(), getY(), getResult()});
  if (numElements(form.inputs) == 1 && numElements(form.outputs) == 1)
    return {Work::Kind::Loop, operations, bytes};
  const double waste =
      static_cast<double>(llvm::alignTo(written, tile)) / static_cast<double>(written);
  return {Work::Kind::Product, operations * waste, bytes, typeOf(getX()).isNarrow()};
}

Call ConvolutionOp::getCall(Alignments) {
  const ConvolutionForm form(*this);
  const bool transposed = getGives() == Part::input;
  const Value workspace = getWorkspace();
  return {
      .kernel = getGives() == Part::filter ? "filter_gradient" : "convolution",
      .shape = {{"windows",
                 fieldsOf(form.windows, numElements(form.batch), form.input, form.output)},
                {"transposed", transposed},
                {"groups", numElements(form.groups)},
                {"read", numElements(transposed ? form.outputs : form.inputs)},
                {"written", numElements(transposed ? form.inputs : form.outputs)},
                {"operands", precisionOf(getX())},
                {"result", precisionOf(getResult())},
                {"workspace_floats", workspace ? typeOf(workspace).getNumElements() : 0}},
      .arguments = {Pointer{transposed ? getY() : getX()}, Pointer{transposed ? getX() : getY()},
                    Pointer{getResult()}, Pointer{workspace}}};
}

}  // namespace meshc::named
