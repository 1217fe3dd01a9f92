#include <cfloat>

#include "ir/named/strides.h"
#include "ir/spmd/device_builder.h"
#include "passes/communicate/ring_blocks.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FORMRINGS
#include "passes/passes.h.inc"

namespace {

/// Replaces one `ring` op. Each exchange has a block of attention beside it that does not need it.
template <class Op>
class RingBuilder {
  static constexpr bool kIsForward = std::is_same_v<Op, AttentionOp>;
  /// Going forward `out` and `lse`, and going backward the gradients of q, k and v.
  using Totals = SmallVector<Value>;

 public:
  RingBuilder(Op op, const Layout& layout, int64_t loopId)
      : op(op),
        b(layout, op),
        axes(layout.splittingAxesOf(op.getQueryDim())),
        queryDim(op.getQueryDimAttr()),
        keyDim(op.getKeyDimAttr()),
        blocks{.own = b.deviceIndex(axes),
               .ways = layout.ways(axes),
               .queries = sizeAlong(op.getQ(), queryDim),
               .keys = sizeAlong(op.getK(), queryDim),
               .causal = op.getCausal(),
               .countsKeys = op.getRandomKey() || op.getFirstKey()},
        loopId(loopId) {}

  void run() {
    const Keys own{reshape(b(op.getK()), alongKeys(op.getK(), blocks.keys).getDims()),
                   reshape(b(op.getV()), alongKeys(op.getV(), blocks.keys).getDims())};
    Keys held = passOn(own);
    Totals totals(op->getNumResults());
    // A device's own keys fill the time in which the first keys arrive, or their gradients return.
    int64_t hops = 1;
    if constexpr (kIsForward) {
      visit(totals, own, blocks.own, blocks.ofOwnKeys());
    } else if (blocks.ways > 2) {
      visitAndPassOn(totals, held, constant(hops++));
    }
    loop(totals, held, hops, blocks.ways - 1);
    visitAfter(totals, held, constant(blocks.ways - 1));
    if constexpr (!kIsForward) visit(totals, own, blocks.own, blocks.ofOwnKeys());

    for (auto [result, total] : llvm::zip(op->getResults(), totals))
      result.replaceAllUsesWith(
          reshape(convert(b(total), elementOf(result)), dimsOf(result)).value);
    op.erase();
  }

 private:
  struct Keys {
    Value k, v;
  };

  Expr constant(int64_t number) { return b.constant(static_cast<double>(number), b.getI32Type()); }

  NamedType alongKeys(Value x, int64_t size) const {
    return typeOf(x).withDims(replace(dimsOf(x), queryDim, Dimension{keyDim, size}));
  }

  Value passOn(Value x) { return b.permute(x, axes, 1, /*transpose=*/false); }
  Keys passOn(Keys keys) { return {passOn(keys.k), passOn(keys.v)}; }

  /// Visits the keys that have made from `first` up to `end` hops.
  void loop(Totals& totals, Keys& held, int64_t first, int64_t end) {
    if (end - first == 1) visitAndPassOn(totals, held, constant(first));
    if (end - first <= 1) return;
    auto pack = [&] {
      SmallVector<Value> all{held.k, held.v};
      llvm::append_range(all, totals);
      return all;
    };
    auto unpack = [&](ValueRange all) {
      held = {all[0], all[1]};
      totals = llvm::to_vector(all.drop_front(2));
    };
    // No user's dimension has a space in its name.
    const Dimension steps{b.getStringAttr("step of ring"), end - first};
    const Value hops = b.iota(steps) + constant(first);
    auto scan = ScanOp::createEmpty(b, LoopKind::chunks, steps, pack(), loopId);
    b.setInsertionPointToEnd(scan.getBody());
    unpack(scan.getCarried());
    visitAndPassOn(totals, held, b(scan.sliceOf(hops)));
    YieldOp::create(b, pack());
    b.setInsertionPointAfter(scan);
    unpack(scan.getResults());
  }

  void visitAndPassOn(Totals& totals, Keys& held, Expr hops) {
    const Keys next = passOn(held);
    visitAfter(totals, std::exchange(held, next), hops);
  }

  void visitAfter(Totals& totals, Keys keys, Expr hops) {
    const Expr behind = blocks.own - hops;
    const Expr owner =
        select(compare(Comparison::lt, behind, 0), behind + constant(blocks.ways), behind);
    visit(totals, keys, owner, blocks.ofKeysFrom(owner));
  }

  void visit(Totals& totals, Keys keys, Expr owner, ArrayRef<RingBlock> visible) {
    if constexpr (kIsForward) {
      for (const RingBlock& block : visible)
        merge(totals[0], totals[1], call(block, keys, owner), block.queries);
    } else {
      // The keys' gradients follow them one step behind, in the type in which they are given.
      for (Value& total : llvm::drop_begin(totals)) {
        if (total) total = passOn(total);
      }
      for (const RingBlock& block : visible) {
        Op part = call(block, keys, owner);
        add(totals[0], block.queries.put(b(part.getDQ()), queryDim));
        add(totals[1], block.keys.put(b(part.getDK()), keyDim));
        add(totals[2], block.keys.put(b(part.getDV()), keyDim));
      }
      for (Value& total : llvm::drop_begin(totals)) total = convert(b(total), elementOf(op.getK()));
    }
  }

  void add(Value& total, Expr term) {
    total = total ? convert(b(total), b.getF32Type()) + term : term;
  }

  /// Each side counts by its share of the softmax's denominator. The floor keeps a query that has
  /// seen no key yet from subtracting infinities.
  void merge(Value& out, Value& lse, AttentionOp part, const ShareRun& queries) {
    const Expr partOut = queries.put(b(part.getOut()), queryDim), partLse = b(part.getLse());
    if (!out) {
      out = partOut;
      lse = partLse;
      return;
    }
    const Expr before = queries.take(b(lse), queryDim), floor = before.literal(-FLT_MAX);
    const Expr peak = apply<MaxOp>(apply<MaxOp>(before, partLse), floor);
    const Expr after =
        peak + apply<LogOp>(apply<ExpOp>(before - peak) + apply<ExpOp>(partLse - peak));
    const Expr share = queries.put(apply<ExpOp>(partLse - apply<MaxOp>(after, floor)), queryDim);
    out = b(out) * (1 - share) + partOut * share;
    lse = select(queries.contains(b, queryDim), queries.put(after, queryDim), b(lse));
  }

  /// The op on one block.
  Op call(const RingBlock& block, Keys keys, Expr owner) {
    auto part = cast<Op>(b.clone(*op));
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(part);
    auto ofQueries = [&](Value x) -> Value { return block.queries.take(b(x), queryDim); };
    part.setRing(false);
    part.setCausal(block.causal);
    part.getQMutable().assign(ofQueries(op.getQ()));
    part.getKMutable().assign(block.keys.take(b(keys.k), keyDim));
    part.getVMutable().assign(block.keys.take(b(keys.v), keyDim));

    Value mask = block.keys.filled(b, keyDim);
    if (op.getMask()) {
      const Value given = ofQueries(block.keys.takeFrom(b(op.getMask()), keyDim, owner));
      mask = mask ? apply<AndOp>(b(given), b(mask)).value : given;
    }
    if (mask) part.getMaskMutable().assign(mask);
    if (op.getRandomRows()) part.getRandomRowsMutable().assign(ofQueries(op.getRandomRows()));
    if (op.getFirstKey()) part.getFirstKeyMutable().assign(ofQueries(op.getFirstKey()));
    if (op.getLastKey()) part.getLastKeyMutable().assign(ofQueries(op.getLastKey()));
    if (blocks.countsKeys) {
      part.getKeyStartMutable().assign(block.keyPosition.value);
      if (block.causal) part.getQueryStartMutable().assign(block.keyPosition.value);
    }

    for (Value result : part->getResults())
      result.setType(resized(result, {queryDim, block.queries.getSize()}));
    if constexpr (!kIsForward) {
      part.getDOutMutable().assign(ofQueries(op.getDOut()));
      part.getOutMutable().assign(ofQueries(op.getOut()));
      part.getLseMutable().assign(ofQueries(op.getLse()));
      // cuDNN takes only dense logsumexps.
      makeDense(part.getLseMutable(), dimsOf(part.getLse()));
      for (Value gradient : part->getResults().drop_front())
        gradient.setType(alongKeys(gradient, block.keys.getSize()));
    }
    return part;
  }

  Op op;
  spmd::DeviceBuilder b;
  Axes axes;
  StringAttr queryDim, keyDim;
  RingBlocks blocks;
  int64_t loopId;
};

struct FormRingsPass : impl::FormRingsBase<FormRingsPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    const Layout layout = layoutOf(function);
    int64_t lastId = 0;
    function.walk([&](ScanOp scan) { lastId = std::max(lastId, scan.getIdAttr().getInt()); });
    function.walk([&](AttentionOp op) {
      if (op.getRing()) RingBuilder(op, layout, ++lastId).run();
    });
    function.walk([&](AttentionGradientOp op) {
      if (op.getRing()) RingBuilder(op, layout, ++lastId).run();
    });
  }
};

}  // namespace
}  // namespace meshc
