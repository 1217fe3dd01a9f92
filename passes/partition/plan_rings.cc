#include "ir/named/halo.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/microbatches.h"
#include "passes/common/value_ranges.h"
#include "passes/partition/mirroring.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PLANRINGS
#include "passes/passes.h.inc"

namespace {

/// An attention, or its gradient, whose keys could travel.
struct RingCandidate {
  Operation* op;
  Dimension queries, keys;
  int64_t ways;
  bool causal;
  /// The keys before and after a device's own, if those are all that it needs.
  SmallVector<int64_t, 2> halo;
};

/// A bias is as large as the scores, so beside it the keys are not worth a ring.
template <class Op>
std::optional<RingCandidate> ringCandidate(Op op, const Layout& layout, const Axes& stages) {
  const Dimension queries = *lookUp(dimsOf(op.getQ()), op.getQueryDimAttr()),
                  keys = *lookUp(dimsOf(op.getK()), op.getKeyDimAttr());
  const Axes axes = layout.splittingAxesOf(op.getQueryDim());
  const int64_t ways = layout.ways(axes);
  if (axes.empty() || axes == stages || !layout.splittingAxesOf(op.getKeyDim()).empty() ||
      keys.size % ways != 0 || op.getBias() || op.getQueryStart() || op.getKeyStart() ||
      (op.getCausal() && (keys.size != queries.size || keys.size < 2 * ways))) {
    return std::nullopt;
  }
  return RingCandidate{op, queries, keys, ways, op.getCausal()};
}

/// Whether `x` is whole along `keys` only because it was renamed from a dimension split over
/// `axes`. Padding may have been cleared in between.
bool comesSplit(Value x, StringAttr keys, const Axes& axes, const Layout& layout) {
  if (auto cleared = x.getDefiningOp<SelectOp>())
    return comesSplit(cleared.getX(), keys, axes, layout);
  auto rename = x.getDefiningOp<ReshapeOp>();
  return rename && llvm::any_of(rename.getRenamedDims(), [&](const auto& pair) {
           return pair.second.name == keys &&
                  layout.splittingAxesOf(pair.first.name.getValue()) == axes;
         });
}

template <class Op>
bool keysComeSplit(Op op, const Layout& layout) {
  const Axes axes = layout.splittingAxesOf(op.getQueryDim());
  return llvm::all_of(ValueRange{op.getK(), op.getV()},
                      [&](Value x) { return comesSplit(x, op.getKeyDimAttr(), axes, layout); });
}

/// Empty unless a window is known to cover under half of the sequence. A longer one would leave
/// the first devices too little to do.
template <class Op>
SmallVector<int64_t, 2> haloOf(Op op, const RingCandidate& candidate, const Layout& layout) {
  const int64_t length = candidate.queries.size;
  if (!op.getFirstKey() || !(op.getCausal() || op.getLastKey()) || candidate.keys.size != length ||
      !keysComeSplit(op, layout)) {
    return {};
  }
  ValueRanges ranges;
  const StringAttr dim = candidate.queries.name;
  const double before = std::max(-ranges.pastPosition(op.getFirstKey(), dim).least, 0.0);
  const double after =
      op.getCausal() ? 0 : std::max(ranges.pastPosition(op.getLastKey(), dim).most, 0.0);
  if (2 * (before + after) >= static_cast<double>(length) ||
      std::max(before, after) > static_cast<double>(Halo::kMostHops * length) / candidate.ways) {
    return {};
  }
  return {static_cast<int64_t>(before), static_cast<int64_t>(after)};
}

/// It goes past a select, so as to fold with the rename that made the keys whole.
Expr renameKeys(Expr x, StringAttr from, Dimension to) {
  if (!has(dimsOf(x), from)) return x;
  const Dims dims = replace(dimsOf(x), from, to);
  auto cleared = x.value.getDefiningOp<SelectOp>();
  if (!cleared || !dimsOf(cleared.getY()).empty()) return reshape(x, dims);
  return broadcast(select(renameKeys(x.with(cleared.getCondition()), from, to),
                          renameKeys(x.with(cleared.getX()), from, to), x.with(cleared.getY())),
                   dims);
}

template <class Op>
void makeRing(Op op) {
  named::Builder b(op);
  const StringAttr keys = op.getKeyDimAttr();
  const Dimension split{op.getQueryDimAttr(), sizeAlong(op.getK(), keys)};
  op.setRing(true);
  op.getKMutable().assign(renameKeys(b(op.getK()), keys, split));
  op.getVMutable().assign(renameKeys(b(op.getV()), keys, split));
  b.setInsertionPointAfter(op);
  for (Value gradient : op->getResults()) {
    const DimsRef whole = dimsOf(gradient);
    if (!has(whole, keys)) continue;
    gradient.setType(typeOf(gradient).withDims(replace(whole, keys, split)));
    const Value restored = reshape(b(gradient), whole);
    gradient.replaceAllUsesExcept(restored, restored.getDefiningOp());
  }
}

/// Mirrors the sequences of the causal candidates where it can, and gives the ops that it did so
/// for. Those along one sequence must agree with the first on the number of devices.
DenseSet<Operation*> balance(FunctionOp function, ArrayRef<RingCandidate> candidates) {
  auto keyOf = [](Dimension dim) { return DimensionKey{dim.name, dim.size}; };
  const auto causal = llvm::filter_to_vector(candidates, std::mem_fn(&RingCandidate::causal));
  RenamedDimensions renamed = renamedDimensions(function);
  for (const RingCandidate& each : causal) renamed.unionSets(keyOf(each.queries), keyOf(each.keys));
  llvm::MapVector<DimensionKey, SmallVector<RingCandidate>> sequences;
  for (const RingCandidate& each : causal)
    sequences[renamed.getLeaderValue(keyOf(each.queries))].push_back(each);

  DenseSet<Operation*> balanced;
  for (const auto& [sequence, along] : sequences) {
    const MirroredOrder order(sequence.second, along.front().ways);
    SmallVector<Operation*> ops;
    for (const RingCandidate& each : along) {
      if (each.ways == order.ways) ops.push_back(each.op);
    }
    DenseSet<DimensionKey> names;
    for (const DimensionKey& name : renamed.members(sequence)) names.insert(name);
    if (mirrorSequence(function, names, order, ops)) balanced.insert_range(ops);
  }
  return balanced;
}

struct PlanRingsPass : impl::PlanRingsBase<PlanRingsPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    const Layout layout = layoutOf(function);
    const Axes stages = pipelineAxes(function, layout);
    SmallVector<RingCandidate> candidates;
    function.walk([&](Operation* op) {
      TypeSwitch<Operation*>(op).Case<AttentionOp, AttentionGradientOp>([&](auto attention) {
        if (const auto found = ringCandidate(attention, layout, stages))
          candidates.emplace_back(*found).halo = haloOf(attention, *found, layout);
      });
    });
    if (candidates.empty()) return markAllAnalysesPreserved();

    // Halos need the true order, and a causal ring the mirrored one.
    const bool mirrors = llvm::any_of(
        candidates, [](const RingCandidate& each) { return each.causal && each.halo.empty(); });
    const DenseSet<Operation*> balanced =
        mirrors ? balance(function, candidates) : DenseSet<Operation*>();
    for (const RingCandidate& candidate : candidates) {
      TypeSwitch<Operation*>(candidate.op).Case<AttentionOp, AttentionGradientOp>([&](auto op) {
        if (!mirrors && !candidate.halo.empty()) {
          op.setHalo(ArrayRef(candidate.halo));
          makeRing(op);
        } else if (op.getCausal() ? balanced.contains(op) : keysComeSplit(op, layout)) {
          makeRing(op);
        }
      });
    }
  }
};

}  // namespace
}  // namespace meshc
