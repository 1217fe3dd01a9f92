#include "passes/decode/decoding_plan.h"

#include "ir/named/examples.h"
#include "passes/common/value_ranges.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

using Kind = Step::Kind;

StringRef wordFor(Operation* op) {
  if (auto reduce = dyn_cast<ReduceOp>(op)) return stringifyReduction(reduce.getReduction());
  if (auto shift = dyn_cast<ShiftOp>(op); shift && shift.getWrap()) return "roll";
  if (auto scan = dyn_cast<ScanOp>(op); scan && scan.getKind() == LoopKind::layers) return "stack";
  return isa<EinsumOp>(op) ? "product" : op->getName().stripDialect();
}

LogicalResult refuseLookingAhead(Operation* op, StringAttr dim) {
  StringRef remedy = "reach earlier positions with causal attention, shift or cumsum";
  if (isa<AttentionOp>(op)) remedy = "give it {.causal = true}, with the tokens as its queries";
  if (auto scan = dyn_cast<ScanOp>(op); scan && scan.getDimAttr() == dim)
    remedy = "let it run forward, and read its outputs rather than what it carries at the end";
  if (isa<ConvolutionOp, MaxPoolOp>(op)) {
    return emitError(op->getLoc())
           << "this " << wordFor(op) << " slides along " << dim.getValue()
           << ", which decoding cannot follow; write a causal one with a shift for each tap";
  }
  return emitError(op->getLoc()) << "this " << wordFor(op) << " may look ahead along "
                                 << dim.getValue() << ", at tokens that are not generated yet; "
                                 << remedy;
}

LogicalResult refuseMixingRows(Operation* op, StringAttr dim) {
  return emitError(op->getLoc())
         << "this " << wordFor(op) << " makes a row depend on its place along " << dim.getValue()
         << ", or on other rows, but each prompt is decoded by itself; keep that dimension apart";
}

/// Whether each position of the result along `dim` reads only that position of the operands.
bool isPositionwise(Operation* op, StringAttr dim) {
  if (!has(dimsOf(op->getResult(0)), dim)) return isWithinScan(op, dim);
  auto shardable = dyn_cast<Shardable>(op);
  if (!shardable) return true;
  const ShardingRule rule = shardable.getShardingRule();
  return !has(rule.reduced, dim) && !has(rule.whole, dim) && !has(rule.ordered, dim);
}

/// Whether `value` cannot be computed for a few positions along `dim`, and so cannot be cached.
bool needsAllPositions(Value value, StringAttr dim) {
  Operation* op = value.getDefiningOp();
  if (auto scan = dyn_cast_if_present<ScanOp>(op)) return scan.getDimAttr() == dim;
  if (op == nullptr || isa<InputOp, ReshapeOp>(op)) return false;
  auto attention = dyn_cast<AttentionOp>(op);
  return !(attention && attention.getQueryDimAttr() == dim) && !isPositionwise(op, dim);
}

/// How far back the window of a causal attention reaches, in all layers or in each.
SmallVector<int64_t, 1> reachOf(AttentionOp op) {
  const Value first = op.getFirstKey();
  if (!first || op.getMask() || op.getBias()) return {};
  auto scan = op->getParentOfType<ScanOp>();
  // Rings differ in size only between the layers of a stack that no other loop holds.
  if (scan && !scan.canBePipeline()) scan = nullptr;
  SmallVector<int64_t, 1> reach;
  for (const int64_t layer : llvm::seq<int64_t>(scan ? scan.getDimension().size : 1)) {
    ValueRanges ranges;
    bool differs = false;
    for (const auto [stack, slice] : llvm::zip(scan ? ValueRange(scan.getStacks()) : ValueRange(),
                                               scan ? scan.getSlices() : ValueRange())) {
      if (!stack.getDefiningOp<IotaOp>()) continue;
      ranges.assume(slice, static_cast<double>(layer));
      differs = true;
    }
    const double back = -ranges.pastPosition(first, op.getQueryDimAttr()).least;
    reach.push_back(static_cast<int64_t>(std::clamp<double>(back, 0, INT32_MAX)));
    if (!differs) break;
  }
  if (llvm::all_equal(reach)) reach.resize(1);
  return reach;
}

}  // namespace

int64_t Cache::length() const {
  Value value = form().value;
  if (const Dimension* own = lookUp(dimsOf(value), form().position)) return own->size;
  auto scan = value.getParentRegion()->getParentOfType<ScanOp>();
  while (scan.getDimAttr() != form().position) scan = scan->getParentOfType<ScanOp>();
  return scan.getDimension().size;
}

PaddingMask::PaddingMask(GenerateOp generate, AttentionOp attention) {
  if (!attention.getMask() || !generate.getSource()) return;
  // What is known of one position says nothing of a mask that has the positions twice.
  const Dimension keys = *lookUp(dimsOf(attention.getK()), attention.getKeyDimAttr());
  const Dims others = without(dimsOf(attention.getMask()), exampleDims(generate.getParentOp()));
  if (others != Dims{keys}) return;
  ValueRanges padding, token;
  padding.assume(generate.getSource(), static_cast<double>(generate.getPadding()));
  padding.assume(generate.getMask(), 0);
  token.assume(generate.getMask(), 1);
  hidesPadding = padding.of(attention.getMask()).is(0);
  showsTokens = token.of(attention.getMask()).is(1);
}

DecodedModel::DecodedModel(GenerateOp generate)
    : generate(generate),
      dependences(generate),
      rows(typeOf(generate.getTokens()).withDims(exampleDims(generate.getParentOp()))) {}

ArrayRef<Demand> DecodingPlan::demandsOn(Value value) const {
  const auto found = demands.find(value);
  return found == demands.end() ? ArrayRef<Demand>() : found->second;
}

ArrayRef<Cache*> DecodingPlan::writtenAt(Value value) const {
  const auto found = writes.find(value);
  return found == writes.end() ? ArrayRef<Cache*>() : found->second;
}

LogicalResult DecodingPlan::require(const Demand& demand) {
  pending.push_back(demand);
  return failure(failed(checkLooksBack(demand, model.generate)) || failed(drain()));
}

LogicalResult DecodingPlan::fillCaches() {
  const size_t kept = model.caches.size();
  for (auto& [key, cache] : model.caches) write(*cache);
  if (failed(drain())) return failure();
  for (auto& [key, cache] : llvm::drop_begin(model.caches, kept))
    cache->isScratch = sequence == Sequence::source;
  return success();
}

LogicalResult DecodingPlan::drain() {
  while (!pending.empty()) {
    const Demand demand = pending.pop_back_val();
    if (!demand.value || steps.contains(demand.key())) continue;
    const FailureOr<Step> planned = planStep(demand);
    if (failed(planned)) return failure();
    const Step& step = *planned;  // NOLINT(bugprone-unchecked-optional-access): it has not failed.
    Operation* reader = demand.value.getDefiningOp();
    if (reader == nullptr) reader = Value(demand.value).getParentBlock()->getParentOp();
    const ArrayRef<Demand> kept = step.cache ? step.cache->contents : ArrayRef<Demand>();
    for (const Demand& input : llvm::concat<const Demand>(step.inputs, kept)) {
      if (failed(checkLooksBack(input, reader))) return failure();
    }
    llvm::append_range(pending, llvm::reverse(step.inputs));
    if (step.cache != nullptr) write(*step.cache);
    demands[demand.value].push_back(demand);
    noteWorkAt(demand.value);
    steps[demand.key()] = step;
  }
  return success();
}

void DecodingPlan::write(Cache& cache) {
  if (cache.sequence != sequence || llvm::is_contained(writes[cache.site], &cache)) return;
  writes[cache.site].push_back(&cache);
  noteWorkAt(cache.site);
  llvm::append_range(pending, cache.contents);
}

void DecodingPlan::noteWorkAt(Value value) {
  for (Operation* op = value.getParentBlock()->getParentOp(); isa<ScanOp>(op);
       op = op->getParentOp())
    scans.insert(op);
}

Cache& DecodingPlan::cacheAt(Value site, Sequence of, ArrayRef<Demand> contents) {
  std::unique_ptr<Cache>& cache = model.caches[{site, contents.front().key()}];
  if (!cache) cache = std::make_unique<Cache>(Cache{site, of, llvm::to_vector<2>(contents)});
  return *cache;
}

Demand DecodingPlan::demandOn(Value value, const Demand& like) const {
  if (!value) return {};
  auto ifPresent = [&](StringAttr dim) { return has(dimsOf(value), dim) ? dim : nullptr; };
  Demand demand{value, ifPresent(like.position)};
  if (model.dependences.along(value, like.position) == Sequence::generated)
    demand.position = like.position;
  const bool isDependent = model.dependences.of(value).on != Sequence::none;
  if (isDependent) demand.keys = ifPresent(like.keys);
  if (like.rows &&
      (isDependent || demand.position || !common(like.rows.getDims(), dimsOf(value)).empty())) {
    demand.rows = like.rows;
  }
  return demand;
}

/// Generated tokens are known only at the new positions, and where an attention looks back.
LogicalResult DecodingPlan::checkLooksBack(const Demand& demand, Operation* reader) const {
  if (!demand.value) return success();
  for (const auto& [dim, of] : model.dependences.of(demand.value).along) {
    if (of == Sequence::generated &&
        (sequence != Sequence::generated || (dim != demand.position && dim != demand.keys))) {
      return refuseLookingAhead(reader, dim);
    }
  }
  return success();
}

FailureOr<Step> DecodingPlan::planStep(const Demand& demand) {
  const Value value = demand.value;
  const Dependence& dependence = model.dependences.of(value);
  const Sequence own = dependence.along.lookup(demand.position);
  if (demand.position ? own != Sequence::none && own != sequence : !dependence.along.empty()) {
    StringAttr dim = demand.position ? demand.position : dependence.along.front().first;
    if (!demand.position && dependence.along.contains(demand.keys)) dim = demand.keys;
    const Sequence of = dependence.along.lookup(dim);
    if (of == Sequence::source && !demand.position && needsAllPositions(value, dim))
      return planOp(demand, value.getDefiningOp());
    model.readsPadding |= of == Sequence::source && dim != demand.keys;
    Cache& cache = cacheAt(value, of, Demand{value, dim, nullptr, demand.rows});
    return Step{demand, Kind::recall, {}, &cache, demand.position ? nullptr : dim};
  }
  GenerateOp generate = model.generate;
  if (value == generate.getTokens() || value == generate.getSource())
    return Step{demand, Kind::ids};
  if (value == generate.getMask()) return Step{demand, Kind::mask};
  if (const auto argument = dyn_cast<BlockArgument>(value)) return planArgument(demand, argument);
  return planOp(demand, value.getDefiningOp());
}

FailureOr<Step> DecodingPlan::planArgument(const Demand& demand, BlockArgument argument) {
  auto scan = cast<ScanOp>(argument.getOwner()->getParentOp());
  const unsigned i = argument.getArgNumber();
  if (model.dependences.isRecurrence(scan)) {
    const Demand given = demandOn(scan.getOperand(i), demand);
    if (i >= scan.getNumCarried()) return Step{demand, Kind::same, {given}};
    Cache& cache =
        cacheAt(argument, Sequence::generated, demandOn(scan.getYield()->getOperand(i), demand));
    cache.carried = demand;
    cache.reach = {1};
    model.isSequential = true;
    return Step{demand, Kind::resumed, {given}, &cache, nullptr, 1};
  }
  if (i < scan.getNumCarried()) {
    return Step{
        demand,
        Kind::carried,
        {demandOn(scan.getOperand(i), demand), demandOn(scan.getYield()->getOperand(i), demand)}};
  }
  if (demand.position && scan.getKind() == LoopKind::layers)
    return planAcrossPositions(demand, scan);
  return Step{demand, Kind::slice, {demandOn(scan.getOperand(i), demand)}};
}

FailureOr<Step> DecodingPlan::planResult(const Demand& demand, ScanOp scan) {
  const unsigned i = cast<OpResult>(demand.value).getResultNumber();
  const Value yielded = scan.getYield()->getOperand(i);
  if (demand.rows && has(demand.rows.getDims(), scan.getDimAttr()))
    return refuseMixingRows(scan, scan.getDimAttr());
  if (model.dependences.isRecurrence(scan)) {
    if (i < scan.getNumCarried() || scan.getReverse())
      return refuseLookingAhead(scan, scan.getDimAttr());
    return Step{demand, Kind::same, {demandOn(yielded, demand)}};
  }
  if (i < scan.getNumCarried())
    return Step{demand, Kind::result, {demandOn(scan.getCarried()[i], demand)}};
  if (demand.position == scan.getDimAttr()) return planAcrossPositions(demand, scan);
  return Step{demand, Kind::stacked, {demandOn(yielded, demand)}};
}

FailureOr<Step> DecodingPlan::planOp(const Demand& demand, Operation* op) {
  if (auto scan = dyn_cast<ScanOp>(op)) return planResult(demand, scan);
  if (auto input = dyn_cast<InputOp>(op)) {
    return emitError(op->getLoc())
           << "the logits read the input '" << input.getName()
           << "', which a prompt does not give; compute it from the tokens, or leave it out";
  }
  if (auto reshape = dyn_cast<ReshapeOp>(op)) return planReshape(demand, reshape);
  for (const Dimension row : demand.rows ? demand.rows.getDims() : DimsRef()) {
    auto varies = [&](Value operand) {
      return has(dimsOf(operand), row.name) && model.dependences.of(operand).on != Sequence::none;
    };
    const bool hasRows = has(dimsOf(demand.value), row.name);
    if ((hasRows && isa<IotaOp, ReadOp>(op)) ||
        ((hasRows || llvm::any_of(op->getOperands(), varies)) && !isPositionwise(op, row.name))) {
      return refuseMixingRows(op, row.name);
    }
  }
  if (demand.position) {
    if (isa<IotaOp>(op)) return Step{demand, Kind::positions};
    auto attention = dyn_cast<AttentionOp>(op);
    if (attention && attention.getQueryDimAttr() == demand.position)
      return planAttention(demand, attention);
    if (isa<ReadOp>(op) || !isPositionwise(op, demand.position))
      return planAcrossPositions(demand, op);
  }
  Demand like = demand;
  if (like.keys && !isPositionwise(op, like.keys)) like.keys = nullptr;
  return Step{demand, Kind::clone, llvm::map_to_vector<2>(op->getOperands(), [&](Value operand) {
                return demandOn(operand, like);
              })};
}

FailureOr<Step> DecodingPlan::planReshape(const Demand& demand, ReshapeOp op) {
  const auto renamed = op.getRenamedDims();
  auto before = [&](StringAttr name) -> StringAttr {
    const auto* pair = llvm::find_if(renamed, [&](auto& each) { return each.second.name == name; });
    return pair == renamed.end() ? nullptr : pair->first.name;
  };
  Demand like{nullptr, before(demand.position), before(demand.keys)};
  if (isWithinScan(op, demand.position)) like.position = demand.position;
  if (demand.rows) {
    Dims rows(demand.rows.getDims());
    for (Dimension& row : rows) {
      if (const StringAttr name = before(row.name)) {
        row.name = name;
      } else if (row.size > 1 && (has(dimsOf(op), row.name) || has(dimsOf(op.getX()), row.name))) {
        return refuseMixingRows(op, row.name);
      }
    }
    like.rows = demand.rows.withDims(rows);
  }
  if (demand.position && !like.position) return planAcrossPositions(demand, op);
  return Step{demand, Kind::clone, {demandOn(op.getX(), like)}};
}

FailureOr<Step> DecodingPlan::planAttention(const Demand& demand, AttentionOp op) {
  const StringAttr keyDim = op.getKeyDimAttr();
  Sequence keys = model.dependences.ofKeys(op);
  const Demand queries{nullptr, demand.position, nullptr, demand.rows};
  if (keys == Sequence::none && !op.getCausal() && !op.getFirstKey()) {
    return Step{demand, Kind::clone, llvm::map_to_vector<2>(op->getOperands(), [&](Value operand) {
                  return demandOn(operand, queries);
                })};
  }
  if (keys == Sequence::none && !op.getCausal()) return refuseLookingAhead(op, keyDim);
  if (keys == Sequence::none) keys = sequence;
  if (keys == Sequence::generated && (!op.getCausal() || sequence != keys))
    return refuseLookingAhead(op, keyDim);

  Value mask = op.getMask();
  if (keys == Sequence::source) {
    const PaddingMask padding(model.generate, op);
    model.readsPadding |= !padding.hidesPadding && !(op.getCausal() && sequence == keys);
    if (padding.hidesPadding && padding.showsTokens) mask = nullptr;
  }
  const Demand scores{nullptr, demand.position, keyDim, demand.rows};
  const Demand entries{nullptr, keyDim, nullptr, demand.rows};
  Cache& cache =
      cacheAt(op.getOut(), keys, {demandOn(op.getK(), entries), demandOn(op.getV(), entries)});
  if (!std::exchange(cache.attention, op) && keys == Sequence::generated) cache.reach = reachOf(op);
  return Step{demand,
              Kind::attend,
              {demandOn(op.getQ(), queries), demandOn(mask, scores), demandOn(op.getBias(), scores),
               demandOn(op.getFirstKey(), queries), demandOn(op.getLastKey(), queries)},
              &cache};
}

FailureOr<Step> DecodingPlan::planAcrossPositions(const Demand& demand, Operation* op) {
  if (model.dependences.of(demand.value).on != Sequence::generated) {
    return Step{
        demand, Kind::pick, {demandOn(demand.value, {nullptr, nullptr, nullptr, demand.rows})}};
  }
  auto shift = dyn_cast<ShiftOp>(op);
  if (!shift || shift.getWrap() || shift.getOffsetAttr().getInt() < 0)
    return refuseLookingAhead(op, demand.position);
  const Demand moved{shift.getX(), demand.position, nullptr, demand.rows};
  Cache& cache = cacheAt(demand.value, Sequence::generated, moved);
  cache.reach = {shift.getOffsetAttr().getInt()};
  return Step{demand, Kind::recall, {}, &cache, nullptr, cache.reach[0]};
}

}  // namespace meshc
