// Attention and its gradients as calls of the kernels that `kernels/shapes.h` describes.

#include "ir/named/ops.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// Tensors, by the names of their fields. Some may be null.
using Tensors = SmallVector<std::pair<StringRef, Value>>;

Dims withLast(Value value, StringAttr dim) {
  return join(replace(dimsOf(value), dim, {}), *lookUp(dimsOf(value), dim));
}

void makeContiguous(OpOperand& operand, StringAttr dim) {
  if (stridesOf(operand.get()).lookup(dim) > 1) copyOperand(operand, withLast(operand.get(), dim));
}

void makeContiguous(Value result, StringAttr dim) { reorderResult(result, withLast(result, dim)); }

template <class Op>
void arrangeInputs(Op op) {
  makeContiguous(op.getQMutable(), op.getDepthDimAttr());
  makeContiguous(op.getKMutable(), op.getDepthDimAttr());
  makeContiguous(op.getVMutable(), op.getValueDimAttr());
}

/// The work of two products going forward, and of five going backward.
template <class Op>
Work attentionWork(Op op) {
  auto sizeIn = [](Value tensor, StringAttr dim) {
    return static_cast<double>(sizeAlong(tensor, dim));
  };
  const double depth = sizeIn(op.getQ(), op.getDepthDimAttr()),
               keys = sizeIn(op.getK(), op.getKeyDimAttr());
  const double scores = entriesOf(dimsOf(op.getQ())) / depth * keys;
  // With the sequence split, all wait for the device whose queries see the most keys.
  const double queries = sizeIn(op.getQ(), op.getQueryDimAttr());
  const double seen =
      op.getCausal() ? 1 - std::min(queries, keys) / std::max(queries, keys) / 2 : 1;
  const double forward = 2 * scores * seen * (depth + sizeIn(op.getV(), op.getValueDimAttr()));
  // Other head sizes are multiplied in f32: see kernels/cuda/attention/dispatch.cuh.
  const int64_t head = sizeAlong(op.getQ(), op.getDepthDimAttr());
  const bool fitsTiles =
      head % 16 == 0 && head <= 256 && head == sizeAlong(op.getV(), op.getValueDimAttr());
  return {Work::Kind::Attention, (std::is_same_v<Op, AttentionOp> ? 1 : 2.5) * forward,
          bytesOf(op.getOperation()), typeOf(op.getQ()).isNarrow() && fitsTiles};
}

Fields pointersTo(const Tensors& tensors) {
  Fields fields;
  for (const auto& [name, tensor] : tensors) fields.push_back({name, Pointer{tensor}});
  return fields;
}

/// `others` give the strides of the tensors that are not inputs of attention itself.
template <class Op>
Fields attentionShape(Op op, const Tensors& others) {
  const DimsRef q = dimsOf(op.getQ());
  const Dimension query = *lookUp(q, op.getQueryDimAttr()),
                  depth = *lookUp(q, op.getDepthDimAttr());
  const Dims batch = without(q, {query, depth});
  Fields shape{{"batch_rank", std::ssize(batch)},
               {"batch", sizesOf(batch)},
               {"queries", query.size},
               {"keys", sizeAlong(op.getK(), op.getKeyDimAttr())},
               {"depth", depth.size},
               {"value_depth", sizeAlong(op.getV(), op.getValueDimAttr())},
               {"scale", op.getScale().convertToFloat()},
               {"causal", op.getCausal()},
               {"dropout", op.getDropout().convertToFloat()},
               {"random_id", static_cast<int64_t>(op.getRandomId())}};
  Tensors tensors{{"q", op.getQ()},       {"k", op.getK()},
                  {"v", op.getV()},       {"mask", op.getMask()},
                  {"bias", op.getBias()}, {"random_rows", op.getRandomRows()}};
  tensors.append(others);
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) continue;
    const Strides strides = stridesOf(tensor);
    auto strideOf = [&](Dimension dim) { return strides.lookup(dim.name); };
    shape.push_back({name, Fields{{"batch", llvm::map_to_vector(batch, strideOf)},
                                  {"query", strideOf(query)},
                                  {"key", strides.lookup(op.getKeyDimAttr())}}});
  }
  return shape;
}

/// Whether the op has tensors in 16 bits, and each of their rows suits the widest access.
bool hasAlignedRows(Operation* op, Alignments alignmentOf) {
  bool isNarrow = false;
  for (const Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (!typeOf(tensor).isNarrow()) continue;
    isNarrow = true;
    if (alignmentOf(tensor) % kWidestAccess != 0) return false;
    for (const auto& [dim, stride] : stridesOf(tensor)) {
      if (stride != 1 && stride * typeOf(tensor).getElementBytes() % kWidestAccess != 0)
        return false;
    }
  }
  return isNarrow;
}

/// The call with its first argument, the inputs.
template <class Op>
Call attentionCall(Op op, StringRef kernel, const Tensors& others, bool hasBiasGradient,
                   Alignments alignmentOf) {
  const Fields kind{{"depth", sizeAlong(op.getQ(), op.getDepthDimAttr())},
                    {"value_depth", sizeAlong(op.getV(), op.getValueDimAttr())},
                    {"causal", op.getCausal()},
                    {"mask", op.getMask() != nullptr},
                    {"bias", op.getBias() != nullptr},
                    {"dropout", op.getRandomKey() != nullptr},
                    {"d_bias", hasBiasGradient},
                    {"aligned", hasAlignedRows(op, alignmentOf)}};
  const Tensors inputs{{"q", op.getQ()},
                       {"k", op.getK()},
                       {"v", op.getV()},
                       {"mask", op.getMask()},
                       {"bias", op.getBias()},
                       {"random_key", op.getRandomKey()},
                       {"random_rows", op.getRandomRows()},
                       {"query_start", op.getQueryStart()},
                       {"key_start", op.getKeyStart()}};
  return {.kernel = kernel,
          .list = "attentions",
          .shape = attentionShape(op, others),
          .arguments = {pointersTo(inputs)},
          .specialization = {{elementOf(op.getQ()), "AttentionKind", kind, "check_attention"}}};
}

/// The gradients of q, k and v lie at `places`, with the strides of `likes`.
template <class Op>
Call gradientCall(Op op, ArrayRef<Pointer> places, ValueRange likes, Alignments alignmentOf) {
  const Tensors others{{"out", op.getDOut()},    {"lse", op.getLse()}, {"delta", op.getDelta()},
                       {"d_q", likes[0]},        {"d_k", likes[1]},    {"d_v", likes[2]},
                       {"d_bias", op.getDBias()}};
  Call call =
      attentionCall(op, "attention_gradient", others, op.getDBias() != nullptr, alignmentOf);
  call.arguments.emplace_back(Fields{{"lse", Pointer{op.getLse()}},
                                     {"delta", Pointer{op.getDelta()}},
                                     {"d_out", Pointer{op.getDOut()}},
                                     {"d_q", places[0]},
                                     {"d_k", places[1]},
                                     {"d_v", places[2]},
                                     {"d_bias", Pointer{op.getDBias()}}});
  return call;
}

}  // namespace

SmallVector<OpOperand*> AttentionOp::getMultiplicands() {
  return {&getQMutable(), &getKMutable(), &getVMutable()};
}

ValueRange AttentionOp::getRoundedResults() { return getResults().take_front(); }

void AttentionOp::arrangeOperands() {
  arrangeInputs(*this);
  makeContiguous(getOut(), getValueDimAttr());
}

Work AttentionOp::getWork(int64_t) { return attentionWork(*this); }

Call AttentionOp::getCall(Alignments alignmentOf) {
  Call call = attentionCall(*this, "attention", {{"out", getOut()}, {"lse", getLse()}},
                            /*hasBiasGradient=*/false, alignmentOf);
  call.arguments.insert(call.arguments.end(), {Pointer{getOut()}, Pointer{getLse()}});
  return call;
}

SmallVector<OpOperand*> AttentionGradientOp::getMultiplicands() {
  return {&getDOutMutable(), &getQMutable(), &getKMutable(), &getVMutable()};
}

ValueRange AttentionGradientOp::getRoundedResults() { return getResults().take_front(3); }

SmallVector<OpOperand*> AttentionGradientOp::getLinearTerms(OpOperand& use) {
  SmallVector<OpOperand*> terms{&getDOutMutable(), &getDeltaMutable()};
  if (!llvm::is_contained(terms, &use)) terms.clear();
  return terms;
}

void AttentionGradientOp::arrangeOperands() {
  arrangeInputs(*this);
  makeContiguous(getDOutMutable(), getValueDimAttr());
  makeContiguous(getDQ(), getDepthDimAttr());
  makeContiguous(getDK(), getDepthDimAttr());
  makeContiguous(getDV(), getValueDimAttr());
}

Work AttentionGradientOp::getWork(int64_t) { return attentionWork(*this); }

Call AttentionGradientOp::getCall(Alignments alignmentOf) {
  return gradientCall(*this, {{getDQ()}, {getDK()}, {getDV()}}, getRoundedResults(), alignmentOf);
}

SmallVector<OpOperand*> PackedAttentionGradientOp::getMultiplicands() {
  return {&getDOutMutable(), &getQMutable(), &getKMutable(), &getVMutable()};
}

ValueRange PackedAttentionGradientOp::getRoundedResults() { return getResults().take_front(); }

Work PackedAttentionGradientOp::getWork(int64_t) { return attentionWork(*this); }

Call PackedAttentionGradientOp::getCall(Alignments alignmentOf) {
  auto placeOf = [&](Value operand) { return Pointer{getDQkv(), startInRoot(operand)}; };
  return gradientCall(*this, {placeOf(getQ()), placeOf(getK()), placeOf(getV())},
                      {getQ(), getK(), getV()}, alignmentOf);
}

}  // namespace meshc::named
