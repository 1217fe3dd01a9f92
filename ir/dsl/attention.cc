// Attention and dropout, which number their entries alike for the random stream.

#include <cmath>

#include "ir/dsl/recorder.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

void checkRate(Recorder& r, double rate) {
  if (rate >= 0 && static_cast<float>(rate) < 1) return;
  r.fail("the dropout rate is {0}, but must be at least 0 and below 1", rate);
}

void checkBroadcasts(Recorder& r, Value x, DimsRef allowed, llvm::StringRef what) {
  r.checkMeeting(dimsOf(x), allowed);
  if (covers(allowed, dimsOf(x))) return;
  r.fail("attention's {0} is {1}, but may have only dimensions of {2}", what, r.describe(dimsOf(x)),
         r.describe(allowed));
}

}  // namespace

Tensor dropout(Tensor x, double rate, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr value = r.value(x, DType::f32, "dropout's operand");
  checkRate(r, rate);
  if (rate == 0 || !r.drops()) return x;
  const DimsRef dims = dimsOf(value);
  // Both widths draw the same numbers, and the narrow one is faster.
  const mlir::Type indexType = r.b.getIntegerType(numElements(dims) <= INT32_MAX ? 32 : 64);
  const Value key = r.randomKey(), index = flatIndex(r.b, dims, dims, indexType);
  const Expr drawn = r.b(RandomOp::create(r.b, typeOf(value), key, index, r.randomStreams++));
  return r.wrap(select(compare(Comparison::ge, drawn, rate), value * (1 / (1 - rate)), 0));
}

Tensor attention(Tensor q, Tensor k, Tensor v, const Dim& queries, const Dim& keys,
                 const Dim& depth, const AttentionOptions& options, Where where) {
  Recorder& r = Recorder::at(where);
  const Value query = r.value(q, DType::f32, "q"), key = r.value(k, DType::f32, "k"),
              value = r.value(v, DType::f32, "v");
  r.dimensions({queries, keys, depth});
  const Dimension queryDim = r.dimensionOf(query, queries), keyDim = r.dimensionOf(key, keys),
                  depthDim = r.dimensionOf(query, depth);
  r.dimensionOf(key, depth);
  r.dimensionOf(value, keys);
  if (has(dimsOf(query), keyDim.name)) r.fail("q must not have the keys' dimension {0}", keys.name);
  const Dims rows = without(dimsOf(query), depthDim), batch = without(rows, queryDim),
             scores = join(rows, keyDim), own = without(dimsOf(value), scores);
  r.checkLimits(scores);
  if (own.size() != 1) {
    r.fail("v is {0}, but needs exactly one dimension, its depth, besides those of {1}",
           r.describe(dimsOf(value)), r.describe(scores));
  }
  r.checkMeeting(own, depthDim);
  checkBroadcasts(r, key, join(batch, {keyDim, depthDim}), "k");
  checkBroadcasts(r, value, join(batch, {keyDim, own[0]}), "v");

  Value mask, firstKey, lastKey, bias, randomKey, randomRows;
  if (options.mask.defined()) {
    checkBroadcasts(r, mask = r.value(options.mask, DType::boolean, "the mask"), scores, "mask");
  }
  if (options.window.defined()) {
    if (queries.size != keys.size) r.fail("a window needs as many keys as queries");
    const Expr window = r.value(options.window, DType::i32, "the window");
    checkBroadcasts(r, window, rows, "window");
    firstKey = r.b.iota(queryDim) + 1 - apply<MaxOp>(window, window.literal(0));
  }
  if (options.lookahead.defined()) {
    if (!firstKey || options.causal)
      r.fail("a lookahead needs a window, and attention that is not causal");
    const Expr ahead = r.value(options.lookahead, DType::i32, "the lookahead");
    checkBroadcasts(r, ahead, rows, "lookahead");
    lastKey =
        r.b.iota(queryDim) + apply<MinOp>(ahead, ahead.literal(static_cast<double>(keys.size)));
  }
  if (options.bias.defined()) {
    checkBroadcasts(r, bias = r.value(options.bias, DType::f32, "the bias"), scores, "bias");
  }
  checkRate(r, options.dropout);
  const auto rate = static_cast<float>(r.drops() ? options.dropout : 0);
  int64_t stream = 0;
  if (rate > 0) {
    Builder outside = r.outsideStack();
    randomRows = flatIndex(outside, scores, rows, r.b.getI64Type());
    randomKey = r.randomKey();
    stream = r.randomStreams++;
  }
  const auto scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(depth.size)));
  if (!std::isfinite(scale)) r.fail("attention's scale must be finite");
  // The kernels read one head's logsumexps together.
  auto op = AttentionOp::create(
      r.b, typeOf(query).withDims(join(rows, own)), typeOf(query).withDims(join(batch, queryDim)),
      query, key, value, mask, bias, randomKey, randomRows, Value(), Value(), firstKey, lastKey,
      queries.name, keys.name, depth.name, own[0].name.getValue(), llvm::APFloat(scale),
      options.causal, llvm::APFloat(rate), stream);
  return r.wrap(op.getOut());
}

}  // namespace meshc
