#include "passes/decode/step_builder.h"

#include "passes/decode/caches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

Expr renamed(Expr x, DimsRef from, DimsRef to) {
  Dims dims(dimsOf(x));
  for (Dimension& dim : dims) {
    if (const Dimension* old = lookUp(from, dim.name)) dim = to[old - from.begin()];
  }
  return reshape(x, dims);
}

Dims withModelsDepth(Dims dims, const Cache& cache) {
  if (AttentionOp op = cache.attention; op && dims.back().name == kKeyDepth)
    dims.back().name = op.getDepthDimAttr();
  return dims;
}

/// Of each position, or -1 for one that is negative.
Expr entriesAt(Expr positions, Expr ringStart, Expr ringSize) {
  const Expr within = positions - named::apply<FloorDivOp>(positions, ringSize) * ringSize;
  return broadcast(select(compare(Comparison::ge, positions, 0), ringStart + within, -1),
                   dimsOf(positions));
}

}  // namespace

StepBuilder::StepBuilder(named::Builder& b, DecodedModel& model, const DecodingPlan& plan,
                         const NewTokens& tokens)
    : b(b), model(model), plan(plan), tokens(tokens) {
  build(*model.generate->getBlock());
  b.setLoc(model.generate.getLoc());
}

Expr StepBuilder::operator[](const Demand& demand) {
  if (!demand.value) return b(nullptr);
  if (const Value known = built.lookup(demand.key())) return b(known);
  const Value value = build(plan.stepOf(demand));
  return b(built[demand.key()] = value);
}

Dims StepBuilder::dimsFor(const Demand& demand, DimsRef dims) const {
  if (!demand.rows) return Dims(dims);
  const DimsRef all = demand.rows.getDims();
  const bool varies = demand.position || model.dependences.of(demand.value).on != Sequence::none;
  Dims leading = varies ? Dims(all) : common(all, dims);
  if (demand.position) leading.push_back(tokens.token);
  return join(leading, without(replace(dims, demand.position, {}), all));
}

Expr StepBuilder::toOwnRows(const Demand& demand) {
  const Expr x = (*this)[demand];
  return demand.rows ? renamed(x, demand.rows.getDims(), tokens.rows) : x;
}

Expr StepBuilder::fromOwnRows(Value value, const Demand& demand) {
  return renamed(b(value), tokens.rows, demand.rows.getDims());
}

named::Builder StepBuilder::outside() {
  named::Builder before = b;
  if (!scans.empty()) before.setInsertionPoint(scans.front());
  return before;
}

void StepBuilder::build(Block& block) {
  for (const Value argument : block.getArguments()) buildAllOf(argument);
  for (Operation& op : block) {
    if (auto original = dyn_cast<ScanOp>(op); original && plan.hasWorkIn(original)) build(original);
    for (const Value result : op.getResults()) buildAllOf(result);
  }
}

void StepBuilder::buildAllOf(Value value) {
  b.setLoc(value.getLoc());
  for (const Demand& demand : plan.demandsOn(value)) (*this)[demand];
  for (Cache* cache : plan.writtenAt(value)) open(*cache);
}

/// Each row or beam has one new position, so no loop remains.
void StepBuilder::buildRecurrence(ScanOp original) {
  build(*original.getBody());
  b.setLoc(original.getLoc());
  for (const Value argument : original.getCarried()) {
    for (Cache* cache : plan.writtenAt(argument)) {
      if (!cache->carried.value) continue;
      OpenCache opened = open(*cache);
      write(*cache, opened);
    }
  }
}

void StepBuilder::build(ScanOp original) {
  if (model.dependences.isRecurrence(original)) return buildRecurrence(original);
  SmallVector<const Step*> carried;
  for (const Value argument : original.getCarried()) {
    for (const Demand& demand : plan.demandsOn(argument)) {
      const Step& step = plan.stepOf(demand);
      if (step.kind == Step::Kind::carried) carried.push_back(&step);
    }
  }
  auto inputsAt = [&](size_t i) {
    b.setLoc(original.getLoc());
    return llvm::map_to_vector(carried, [&](const Step* step) {
      return broadcast((*this)[step->inputs[i]], dimsFor(step->demand)).value;
    });
  };
  const auto inits = inputsAt(0);
  ScanOp scan = ScanOp::createEmpty(b, original.getKind(), original.getDimension(), inits,
                                    static_cast<int64_t>(original.getId()));
  scan.setReverse(original.getReverse());
  for (const auto [step, argument] : llvm::zip(carried, scan.getCarried()))
    built[step->demand.key()] = argument;
  scans.push_back(scan);
  b.setInsertionPointToEnd(scan.getBody());
  build(*original.getBody());
  const auto next = inputsAt(1);
  SmallVector<const Step*> stacked;
  for (const Value result : original.getResults()) {
    for (const Demand& demand : plan.demandsOn(result)) {
      const Step& step = plan.stepOf(demand);
      if (step.kind == Step::Kind::stacked) stacked.push_back(&step);
    }
  }
  const auto slices = llvm::map_to_vector(
      stacked, [&](const Step* step) { return (*this)[step->inputs[0]].value; });
  YieldOp::create(b, next);
  scans.pop_back();
  IRRewriter rewriter(b);
  scan = scan.alsoStacking(rewriter, slices);
  b.setInsertionPointAfter(scan);
  for (const auto [step, stack] : llvm::zip(stacked, scan.getResults().take_back(slices.size())))
    built[step->demand.key()] = broadcast(b(stack), dimsFor(step->demand));
}

Value StepBuilder::build(const Step& step) {
  const Demand& demand = step.demand;
  const Type i32 = b.getI32Type();
  switch (step.kind) {
    case Step::Kind::ids:
      return fromOwnRows(tokens.ids, demand);
    case Step::Kind::positions:
      return fromOwnRows(tokens.positions, demand);
    case Step::Kind::mask: {
      if (!tokens.sourceLengths) return broadcast(b.constant(1, i32), dimsFor(demand));
      const Expr isToken = compare(Comparison::lt, b(tokens.positions), b(tokens.sourceLengths));
      return fromOwnRows(convert(isToken, i32), demand);
    }
    case Step::Kind::clone:
      return clone(step);
    case Step::Kind::pick: {
      const Expr whole = (*this)[step.inputs[0]];
      return broadcast(gather(whole, fromOwnRows(tokens.positions, demand), demand.position),
                       dimsFor(demand));
    }
    case Step::Kind::recall:
      return recall(step);
    case Step::Kind::attend:
      return attend(step);
    case Step::Kind::slice: {
      ScanOp scan = scans.back();
      const Value stack = (*this)[step.inputs[0]];
      named::Builder before(scan);
      return scan.sliceOf(broadcast(
          before(stack), join(scan.getDimension(), without(dimsOf(stack), scan.getDimension()))));
    }
    case Step::Kind::same:
      return broadcast((*this)[step.inputs[0]], dimsFor(demand));
    case Step::Kind::resumed: {
      const Expr isLater = compare(Comparison::gt, fromOwnRows(tokens.positions, demand), 0);
      const Expr last = b(recall(step));
      return broadcast(select(isLater, last, (*this)[step.inputs[0]]), dimsFor(demand));
    }
    case Step::Kind::result: {
      const auto carried = cast<BlockArgument>((*this)[step.inputs[0]].value);
      return carried.getOwner()->getParentOp()->getResult(carried.getArgNumber());
    }
    case Step::Kind::carried:
    case Step::Kind::stacked:
      break;
  }
  llvm_unreachable("a scan is built with what it carries and stacks");
}

Value StepBuilder::clone(const Step& step) {
  Operation* op = step.demand.value.getDefiningOp();
  const Dims dims = dimsFor(step.demand);
  auto operands =
      llvm::map_to_vector(step.inputs, [&](const Demand& input) { return (*this)[input].value; });
  if (isa<BroadcastOp>(op)) return broadcast(b(operands[0]), dims);
  if (isa<ReshapeOp>(op)) return reshape(b(operands[0]), dims);
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    const StringAttr dim = concat.getDimAttr();
    for (Value& part : operands)
      part = broadcast(b(part), replace(dims, dim, *lookUp(dimsOf(part), dim)));
  }
  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(typeOf(result).withDims(dimsFor(step.demand, dimsOf(result))));
  if (auto attention = dyn_cast<AttentionOp>(copy);
      attention && attention.getQueryDimAttr() == step.demand.position) {
    attention.setQueryDimAttr(tokens.token.name);
  }
  return copy->getResult(0);
}

/// Layers with rings of one size form a run.
void StepBuilder::placeRing(const Cache& cache, OpenCache& opened) {
  named::Builder before = outside();
  const Type i32 = b.getI32Type();
  Expr start = before.constant(0, i32), size = start.literal(static_cast<double>(cache.rings[0]));
  if (cache.rings.size() > 1) {
    ScanOp scan = scans.back();
    const Expr layer = before.iota(scan.getDimension());
    int64_t earlier = 0;
    for (const auto [i, ring] : llvm::enumerate(cache.rings)) {
      if (i == 0 || ring != cache.rings[i - 1]) {
        const auto first = static_cast<double>(i), own = static_cast<double>(ring);
        const Expr isLater = compare(Comparison::ge, layer, first);
        start = select(isLater, layer * own + (static_cast<double>(earlier) - first * own), start);
        size = select(isLater, size.literal(own), size);
      }
      earlier += ring;
    }
    start.value = scan.sliceOf(start);
    size.value = scan.sliceOf(size);
  }
  opened.ringStart = start;
  opened.ringSize = size;
}

StepBuilder::OpenCache StepBuilder::open(Cache& cache) {
  if (const auto found = caches.find(&cache); found != caches.end()) return found->second;
  OpenCache opened;
  placeRing(cache, opened);
  named::Builder before = outside();
  for (const auto [i, type] : llvm::enumerate(cache.types)) {
    Value tensor;
    if (cache.isScratch) {
      tensor = ScratchOp::create(b, type);
    } else {
      tensor =
          ReadOp::create(before, cache.variables[i].getType(), cache.variables[i].getSymName());
      for (ScanOp scan : scans) {
        if (tensor.getType() != type) tensor = scan.sliceOf(tensor);
      }
    }
    opened.tensors.push_back(tensor);
  }
  // A recurrence reads its last entry in order to compute the next.
  if (cache.sequence == plan.sequence && !cache.carried.value) write(cache, opened);
  return caches[&cache] = opened;
}

void StepBuilder::write(Cache& cache, OpenCache& opened) {
  for (const auto [i, type, tensor] : llvm::enumerate(cache.types, opened.tensors)) {
    const Dims own = without(type.getDims().drop_front(tokens.rows.size() + 1), cache.entries);
    const Dims dims = join(tokens.dims, own);
    const Expr x =
        reshape(broadcast(toOwnRows(cache.contents[i]), withModelsDepth(dims, cache)), dims);
    const Value stored = convert(x, type.getElementType());
    // An attention may have fewer keys than queries.
    const auto count = static_cast<double>(cache.length());
    const Expr places =
        select(compare(Comparison::lt, b(tokens.places), count), b(tokens.places), -1);
    const Value entries = entriesAt(places, b(opened.ringStart), b(opened.ringSize));
    opened.written.push_back(CacheWriteOp::create(
        b, NamedType::get(b.getType<TokenType>(), {}), tensor, stored, entries, tokens.slots,
        tokens.beams, tokens.rows.size(), cache.entries.name.getValue()));
  }
}

/// Of each row, and -1 for one without a token.
Expr StepBuilder::lastKnown(Sequence sequence, int64_t length) {
  if (sequence == Sequence::generated) return reduce(Reduction::max, b(tokens.places), tokens.rows);
  const Expr given = b(tokens.sourceLengths);
  if (!model.readsPadding) return given + -1;
  return select(compare(Comparison::gt, given, 0), given.literal(static_cast<double>(length - 1)),
                -1);
}

Value StepBuilder::recall(const Step& step) {
  Cache& cache = *step.cache;
  const OpenCache opened = open(cache);
  const bool followsBeams = tokens.lineage && cache.sequence == Sequence::generated;
  const Dimension length{cache.form().position, cache.length()};
  Expr positions = step.dim ? b.iota(length) : b(tokens.places) + -static_cast<double>(step.offset);
  Dims dims = step.dim && !followsBeams ? Dims(tokens.rows) : tokens.dims;
  const size_t leading = dims.size();
  if (step.dim) dims.push_back(length);
  const Expr isKnown = compare(Comparison::le, positions, lastKnown(cache.sequence, length.size));
  positions = broadcast(select(isKnown, positions, -1), dims);
  Value beams;
  if (followsBeams)
    beams =
        broadcast(gather(b(tokens.lineage), positions, dimsOf(tokens.lineage).back().name), dims);
  const NamedType type = cache.types.front();
  const Value entries = entriesAt(positions, b(opened.ringStart), b(opened.ringSize));
  const Expr read = fromOwnRows(
      CacheReadOp::create(
          b, type.withDims(join(dims, type.getDims().drop_front(tokens.rows.size() + 2))),
          opened.tensors[0], entries, tokens.slots, beams,
          opened.written.empty() ? Value() : opened.written[0], tokens.rows.size(),
          cache.entries.name.getValue()),
      step.demand);
  const DimsRef front = dimsOf(read).take_front(leading);
  return broadcast(read, join(front, without(dimsFor(step.demand), front)));
}

Value StepBuilder::attend(const Step& step) {
  Cache& cache = *step.cache;
  AttentionOp op = cache.attention;
  const OpenCache opened = open(cache);
  auto inputs = llvm::map_to_vector(step.inputs, [&](const Demand& x) { return toOwnRows(x); });
  const DimsRef k = cache.types[0].getDims();
  const Dims shared = join(tokens.dims, k.drop_front(tokens.rows.size() + 1).drop_back(2));
  const Dims queries =
      join(shared, without(dimsOf(inputs[0]), withModelsDepth(join(shared, k.back()), cache)));
  const Dims all = join(queries, k.back());
  const Value q = reshape(broadcast(inputs[0], withModelsDepth(all, cache)), all);

  const int64_t length = sizeAlong(op.getK(), op.getKeyDimAttr());
  Expr last = b.constant(static_cast<double>(length - 1), b.getI32Type());
  auto limit = [&](Expr bound) { last = named::apply<MinOp>(last, bound); };
  if (op.getCausal()) limit(b(tokens.places));
  if (inputs[4].value) limit(inputs[4]);
  if (cache.sequence == Sequence::source) {
    // A mask of just the padding has been left out.
    limit(op.getMask() && !inputs[1].value ? b(tokens.sourceLengths) + -1
                                           : lastKnown(cache.sequence, length));
  }
  last = select(compare(Comparison::ge, b(tokens.places), 0), last, -1);
  const Value first = inputs[3].value ? inputs[3] : last.literal(0);
  const NamedType lse = typeOf(q).withDims(queries);
  auto attention = CachedAttentionOp::create(
      b, lse.withDims(join(queries, cache.types[1].getDims().back())), lse, q, opened.tensors[0],
      opened.tensors[1], opened.ringStart, opened.ringSize, first, last.value, tokens.slots,
      cache.sequence == Sequence::generated ? tokens.lineage : Value(), inputs[1].value,
      inputs[2].value, opened.written, tokens.rows.size(), op.getScale(), cache.rings.size());
  return broadcast(fromOwnRows(attention.getOut(), step.demand), dimsFor(step.demand));
}

}  // namespace meshc
