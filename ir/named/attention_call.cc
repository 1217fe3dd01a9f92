// Attention and its gradients as calls of the kernels that `kernels/shapes.h` describes.

#include "ir/named/ops.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// The fewest that a block of a GPU takes.
constexpr double kQueriesOfBlock = 64;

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

/// Whether its type and head size are among those that a GPU multiplies on tensor cores.
template <class Op>
bool fitsTiles(Op op) {
  const int64_t depth = sizeAlong(op.getQ(), op.getDepthDimAttr());
  return typeOf(op.getQ()).isNarrow() && depth % 16 == 0 && depth <= 256 &&
         depth == sizeAlong(op.getV(), op.getValueDimAttr());
}

/// Whether cuDNN may serve it.
template <class Op>
bool isPlain(Op op) {
  return fitsTiles(op) && !op.getMask() && !op.getBias() && !op.getRandomKey() &&
         !op.getQueryStart() && !op.getKeyStart() && !op.getFirstKey();
}

/// A GPU's own kernels keep a float for each query. cuDNN sums d_q in f32, keeps d_k and d_v for
/// each query head, and on Hopper repeats its bits by storing the scores' gradient for some heads.
int64_t workspaceFloats(AttentionGradientOp op) {
  constexpr int64_t kTile = 128, kMostScoreFloats = 64 << 20;
  const int64_t rows = typeOf(op.getLse()).getNumElements();
  if (!isPlain(op)) return rows;
  const int64_t queries = sizeAlong(op.getQ(), op.getQueryDimAttr()), heads = rows / queries;
  const int64_t keys = llvm::alignTo(sizeAlong(op.getK(), op.getKeyDimAttr()), kTile);
  const int64_t depth = sizeAlong(op.getQ(), op.getDepthDimAttr());
  const int64_t tiledRows = heads * static_cast<int64_t>(llvm::alignTo(queries, kTile));
  // The queries of one head of keys cannot be parted, and may take twice as much.
  const int64_t keyHeads =
      typeOf(op.getK()).getNumElements() / depth / sizeAlong(op.getK(), op.getKeyDimAttr());
  const int64_t mostRows = 2 * kMostScoreFloats / keys, groupRows = tiledRows / keyHeads;
  const int64_t scoreRows = groupRows <= 2 * mostRows ? std::max(groupRows, mostRows) : mostRows;
  return tiledRows * (depth + 1) + heads * keys * depth + std::min(tiledRows, scoreRows) * keys / 2;
}

/// The work of two products going forward, and of five going backward. What a window saves depends
/// on the data, and is not taken off.
template <class Op>
Work attentionWork(Op op) {
  auto sizeIn = [](Value tensor, StringAttr dim) {
    return static_cast<double>(sizeAlong(tensor, dim));
  };
  const double depth = sizeIn(op.getQ(), op.getDepthDimAttr()),
               keys = sizeIn(op.getK(), op.getKeyDimAttr());
  const double scores = entriesOf(dimsOf(op.getQ())) / depth * keys;
  // Where starts differ among devices, all wait for the one whose queries see the most keys.
  const double queries = sizeIn(op.getQ(), op.getQueryDimAttr());
  const bool maySeeAll =
      op.getQueryStart() && op.getKeyStart() && op.getQueryStart() != op.getKeyStart();
  const double seen =
      op.getCausal() && !maySeeAll ? 1 - std::min(queries, keys) / std::max(queries, keys) / 2 : 1;
  const double forward = 2 * scores * seen * (depth + sizeIn(op.getV(), op.getValueDimAttr()));
  Work work{Work::Kind::Attention, forward, bytesOf(op.getOperation()), fitsTiles(op)};
  work.blocks = std::ceil(queries / kQueriesOfBlock) * scores / keys / queries;
  if constexpr (!std::is_same_v<Op, AttentionOp>) {
    work.operations *= 2.5;
    if (op.getWorkspace()) work.bytes -= bytesOf(op.getWorkspace());
  }
  return work;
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
  Fields shape{{"precision", precisionOf(op.getQ())},
               {"batch_rank", std::ssize(batch)},
               {"batch", sizesOf(batch)},
               {"queries", query.size},
               {"keys", sizeAlong(op.getK(), op.getKeyDimAttr())},
               {"depth", depth.size},
               {"value_depth", sizeAlong(op.getV(), op.getValueDimAttr())},
               {"scale", op.getScale().convertToFloat()},
               {"causal", op.getCausal()},
               {"dropout", op.getDropout().convertToFloat()},
               {"random_id", static_cast<int64_t>(op.getRandomId())}};
  Tensors tensors{{"q", op.getQ()},
                  {"k", op.getK()},
                  {"v", op.getV()},
                  {"mask", op.getMask()},
                  {"bias", op.getBias()},
                  {"random_rows", op.getRandomRows()},
                  {"first_key", op.getFirstKey()},
                  {"last_key", op.getLastKey()}};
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

/// Whether each row of the tensors in 16 bits suits the widest access.
bool hasAlignedRows(Operation* op, Alignments alignmentOf) {
  for (const Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (!typeOf(tensor).isNarrow()) continue;
    if (alignmentOf(tensor) % kWidestAccess != 0) return false;
    for (const auto& [dim, stride] : stridesOf(tensor)) {
      if (stride != 1 && stride * typeOf(tensor).getElementBytes() % kWidestAccess != 0)
        return false;
    }
  }
  return true;
}

/// The call with its first argument, the inputs.
template <class Op>
Call attentionCall(Op op, StringRef kernel, const Tensors& others, bool hasBiasGradient,
                   Alignments alignmentOf) {
  const bool isTiled = fitsTiles(op) && hasAlignedRows(op, alignmentOf);
  const Fields kind{{"depth", sizeAlong(op.getQ(), op.getDepthDimAttr())},
                    {"value_depth", sizeAlong(op.getV(), op.getValueDimAttr())},
                    {"causal", op.getCausal()},
                    {"mask", op.getMask() != nullptr},
                    {"window", op.getFirstKey() != nullptr},
                    {"bias", op.getBias() != nullptr},
                    {"dropout", op.getRandomKey() != nullptr},
                    {"d_bias", hasBiasGradient},
                    {"tiled", isTiled}};
  const Tensors inputs{{"q", op.getQ()},
                       {"k", op.getK()},
                       {"v", op.getV()},
                       {"mask", op.getMask()},
                       {"bias", op.getBias()},
                       {"random_key", op.getRandomKey()},
                       {"random_rows", op.getRandomRows()},
                       {"query_start", op.getQueryStart()},
                       {"key_start", op.getKeyStart()},
                       {"first_key", op.getFirstKey()},
                       {"last_key", op.getLastKey()}};
  Fields shape = attentionShape(op, others);
  shape.push_back(
      {"is_plain", isTiled && isPlain(op) && alignmentOf(op.getLse()) % kWidestAccess == 0});
  return {.kernel = kernel,
          .list = "attentions",
          .shape = shape,
          .arguments = {pointersTo(inputs)},
          .specialization = {{elementOf(op.getQ()), "AttentionKind", kind, "check_attention"}}};
}

/// The gradients of q, k and v lie at `places`, with the strides of `likes`.
template <class Op>
Call gradientCall(Op op, ArrayRef<Pointer> places, ValueRange likes, Alignments alignmentOf) {
  const Tensors others{{"out", op.getOut()},     {"lse", op.getLse()}, {"d_out", op.getDOut()},
                       {"d_q", likes[0]},        {"d_k", likes[1]},    {"d_v", likes[2]},
                       {"d_bias", op.getDBias()}};
  Call call =
      attentionCall(op, "attention_gradient", others, op.getDBias() != nullptr, alignmentOf);
  if (const Value workspace = op.getWorkspace())
    call.shape.push_back({"workspace_bytes", typeOf(workspace).getBytes()});
  call.arguments.emplace_back(Fields{{"lse", Pointer{op.getLse()}},
                                     {"out", Pointer{op.getOut()}},
                                     {"d_out", Pointer{op.getDOut()}},
                                     {"d_q", places[0]},
                                     {"d_k", places[1]},
                                     {"d_v", places[2]},
                                     {"d_bias", Pointer{op.getDBias()}},
                                     {"workspace", Pointer{op.getWorkspace()}}});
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
  return {&getDOutMutable(), &getOutMutable(), &getQMutable(), &getKMutable(), &getVMutable()};
}

ValueRange AttentionGradientOp::getRoundedResults() { return getResults().take_front(3); }

SmallVector<OpOperand*> AttentionGradientOp::getLinearTerms(OpOperand& use) {
  if (&use != &getDOutMutable()) return {};
  return {&use};
}

void AttentionGradientOp::arrangeOperands() {
  arrangeInputs(*this);
  makeContiguous(getDOutMutable(), getValueDimAttr());
  makeContiguous(getOutMutable(), getValueDimAttr());
  makeContiguous(getDQ(), getDepthDimAttr());
  makeContiguous(getDK(), getDepthDimAttr());
  makeContiguous(getDV(), getValueDimAttr());
  if (!targetOf(*this).getAttentionWorkspace() || getWorkspace()) return;
  Builder b(*this);
  const Dimension floats{b.getStringAttr("floats"), workspaceFloats(*this)};
  getWorkspaceMutable().assign(ScratchOp::create(b, NamedType::get(b.getF32Type(), floats)));
}

Work AttentionGradientOp::getWork(int64_t) { return attentionWork(*this); }

Call AttentionGradientOp::getCall(Alignments alignmentOf) {
  return gradientCall(*this, {{getDQ()}, {getDK()}, {getDV()}}, getRoundedResults(), alignmentOf);
}

SmallVector<OpOperand*> PackedAttentionGradientOp::getMultiplicands() {
  return {&getDOutMutable(), &getOutMutable(), &getQMutable(), &getKMutable(), &getVMutable()};
}

ValueRange PackedAttentionGradientOp::getRoundedResults() { return getResults().take_front(); }

Work PackedAttentionGradientOp::getWork(int64_t) { return attentionWork(*this); }

Call PackedAttentionGradientOp::getCall(Alignments alignmentOf) {
  auto placeOf = [&](Value operand) { return Pointer{getDQkv(), startInRoot(operand)}; };
  return gradientCall(*this, {placeOf(getQ()), placeOf(getK()), placeOf(getV())},
                      {getQ(), getK(), getV()}, alignmentOf);
}

}  // namespace meshc::named
