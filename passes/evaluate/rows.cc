#include "passes/evaluate/rows.h"

#include "ir/named/dataflow.h"
#include "ir/named/examples.h"
#include "ir/named/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// The dimension of a reshape's result that holds the same positions as `dim` of its operand.
const Dimension* counterpartOf(Dimension dim, DimsRef from, DimsRef to) {
  auto isInPlace = [&](Dimension other) {
    return other.size == dim.size &&
           elementsBefore(to, other.name) == elementsBefore(from, dim.name);
  };
  const Dimension* same = lookUp(to, dim.name);
  if (same != nullptr && (isInPlace(*same) || (dim.size == 1 && same->size == 1))) return same;
  const Dimension* found = llvm::find_if(to, [&](Dimension other) {
    return isInPlace(other) && (dim.size != 1 || !has(from, other.name));
  });
  return found == to.end() ? nullptr : found;
}

/// Sizes do not tell which neighbour a batch of one row was merged with. If the model takes no
/// other batch to compare with, a new name does.
std::optional<Rows> mergedSingleRow(const Rows& rows, DimsRef from, DimsRef to) {
  const int64_t before = elementsBefore(from, rows.dims.front().name);
  Dims touching = llvm::filter_to_vector<4>(llvm::reverse(to), [&](Dimension dim) {
    return elementsBefore(to, dim.name) <= before &&
           before <= elementsBefore(to, dim.name) * dim.size;
  });
  if (touching.empty()) return std::nullopt;
  std::ranges::stable_partition(touching, [&](Dimension dim) { return !has(from, dim.name); });
  return Rows{{touching[0]}, touching[0].size, {touching[0]}};
}

/// The rows after a reshape that merges or splits their dimensions.
std::optional<Rows> regrouped(const Rows& rows, int64_t batch, DimsRef operand, DimsRef result) {
  if (batch == 1) return mergedSingleRow(rows, operand, result);
  const Dims from = withoutUnits(operand), to = withoutUnits(result);
  const auto found = std::ranges::search(from, rows.span);
  if (found.empty() || rows.dims.size() != rows.span.size()) return std::nullopt;
  int64_t stride = rows.stride * numElements({found.end(), from.end()});
  DimsRef span = to;
  for (; stride % span.back().size == 0; span = span.drop_back()) stride /= span.back().size;
  while (numElements(span.drop_front()) % (stride * batch) == 0) span = span.drop_front();
  if (numElements(span) > INT32_MAX) return std::nullopt;
  return Rows{Dims(span), stride, Dims(span)};
}

bool holdsExamples(Operation* op) {
  auto input = dyn_cast<InputOp>(op);
  return input && input.getExampleRank() > 0;
}

}  // namespace

RowAnalysis::RowAnalysis(FunctionOp function) : size(numElements(exampleDims(function))) {
  const DenseSet<Value> needed = withSources(outputsOf(function));
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  unsigned count = 0;
  function.walk<WalkOrder::PreOrder>([&](Operation* op) {
    SmallVector<Value> own(op->getResults());
    if (auto scan = dyn_cast<ScanOp>(op)) llvm::append_range(own, scan.getBody()->getArguments());
    if (llvm::none_of(own, isNeeded) && !holdsExamples(op)) return;
    live.push_back(op);
    for (const Value value : own) {
      if (isa<ScanOp>(op) && !isNeeded(value)) continue;
      values.push_back(value);
      firstDim[value] = std::exchange(count, count + dimsOf(value).size());
    }
  });
  classes.grow(count);
  for (Operation* op : live) joinMeetingDims(op);

  const Dims examples = size == 1 ? exampleDims(function) : withoutUnits(exampleDims(function));
  SmallVector<Value> inputs;
  for (Operation* op : llvm::make_filter_range(live, holdsExamples)) {
    inputs.push_back(op->getResult(0));
    for (const Dimension dim : common(examples, dimsOf(inputs.back()))) {
      classes.join(classOf(inputs.front(), dim.name), classOf(inputs.back(), dim.name));
    }
  }
  if (inputs.empty()) return;
  fromExamples = withDependents(inputs);
  add({{examples, 1, examples}, llvm::map_to_vector<2>(examples, [&](Dimension dim) {
         return classOf(inputs.front(), dim.name);
       })});
  for (bool grew = true; std::exchange(grew, false);) {
    for (Operation* op : live) {
      if (auto reshape = dyn_cast<ReshapeOp>(op)) grew |= follow(reshape);
    }
    grew = grew || joinSourcelessDims();
  }
  for (Operation* op : live) placeCountedDims(op);

  const auto slots = llvm::filter_to_vector(values, [&](Value value) {
    return isa_and_present<InputOp, ReadOp>(value.getDefiningOp()) &&
           !fromExamples.contains(value) && hasRows(value);
  });
  byPlace = withDependents(slots, [&](Value value) { return !fromExamples.contains(value); });
}

unsigned RowAnalysis::classOf(Value value, StringAttr dim) const {
  const DimsRef dims = dimsOf(value);
  return classes.findLeader(firstDim.at(value) + (lookUp(dims, dim) - dims.begin()));
}

void RowAnalysis::joinMeetingDims(Operation* op) {
  auto meet = [&](ArrayRef<Value> meeting) {
    llvm::SmallDenseMap<StringAttr, unsigned> byName;
    for (const Value value : meeting) {
      for (const Dimension dim : dimsOf(value)) {
        const unsigned own = classOf(value, dim.name);
        classes.join(own, byName.try_emplace(dim.name, own).first->second);
      }
    }
  };
  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    for (const Dimension dim : dimsOf(reshape.getX())) {
      const Dimension* same = counterpartOf(dim, dimsOf(reshape.getX()), dimsOf(reshape));
      if (same == nullptr || *same != dim) continue;
      classes.join(classOf(reshape.getX(), dim.name), classOf(reshape, dim.name));
    }
  } else if (auto scan = dyn_cast<ScanOp>(op)) {
    for (const Value value : llvm::concat<Value>(ValueRange(scan.getResults()),
                                                 ValueRange(scan.getBody()->getArguments()))) {
      if (!firstDim.contains(value)) continue;
      for (OpOperand* use : flowsFrom(value)) meet({value, use->get()});
    }
    std::optional<unsigned> positions;
    for (const Value stack :
         llvm::concat<Value>(ValueRange(scan.getStacks()),
                             ValueRange(scan.getResults()).drop_front(scan.getNumCarried()))) {
      if (!firstDim.contains(stack)) continue;
      const unsigned own = classOf(stack, scan.getDimAttr());
      positions = classes.join(own, positions.value_or(own));
    }
  } else {
    meet(llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults())));
  }
}

/// A dimension of constants or positions that meets no other has only its name to go by.
bool RowAnalysis::joinSourcelessDims() {
  DenseSet<unsigned> sourced;
  for (const Value value : values) {
    if (!isa_and_present<InputOp, ReadOp, ReshapeOp>(value.getDefiningOp())) continue;
    if (value.getDefiningOp<ReshapeOp>() && !fromExamples.contains(value)) continue;
    for (const Dimension dim : dimsOf(value)) sourced.insert(classOf(value, dim.name));
  }
  DenseMap<std::pair<StringAttr, int64_t>, unsigned> byName;
  for (const Placement& placement : placements) {
    for (const auto [dim, id] : llvm::zip(placement.rows.span, placement.classes)) {
      byName.try_emplace({dim.name, dim.size}, id);
      sourced.insert(id);
    }
  }
  SmallVector<std::pair<unsigned, unsigned>> pairs;
  for (const Value value : values) {
    for (const Dimension dim : dimsOf(value)) {
      const auto found = byName.find({dim.name, dim.size});
      const unsigned id = classOf(value, dim.name);
      if (found != byName.end() && sourced.insert(id).second) pairs.emplace_back(id, found->second);
    }
  }
  for (const auto& [a, b] : pairs) classes.join(a, b);
  placementsByClass.clear();
  for (Placement& placement : std::exchange(placements, {})) {
    for (unsigned& id : placement.classes) id = classes.findLeader(id);
    add(placement);
  }
  return !pairs.empty();
}

/// A sum of constants counts rows if its dimension grows with the batch, whatever its name.
void RowAnalysis::placeCountedDims(Operation* op) {
  const auto growing = op->getAttrOfType<DictionaryAttr>(kEntriesPerRow);
  if (!growing || fromExamples.contains(op->getResult(0))) return;
  for (const Value operand : op->getOperands()) {
    for (const Dimension dim : dimsOf(operand)) {
      const auto stride = growing.getAs<IntegerAttr>(dim.name);
      const unsigned id = classOf(operand, dim.name);
      if (!stride || placementsByClass.contains(id)) continue;
      if (stride.getInt() == 0) {
        scrambling.insert(op);
      } else {
        add({{{dim}, stride.getInt(), {dim}}, {id}});
      }
    }
  }
}

bool RowAnalysis::add(const Placement& placement) {
  for (const unsigned known : placementsByClass.lookup(placement.classes.front())) {
    if (placements[known].classes == placement.classes &&
        placements[known].rows.stride == placement.rows.stride) {
      return false;
    }
  }
  for (const unsigned id : placement.classes) placementsByClass[id].push_back(placements.size());
  placements.push_back(placement);
  return true;
}

SmallVector<RowAnalysis::Placement, 1> RowAnalysis::placementsOf(Value value) const {
  if (!firstDim.contains(value) || byPlace.contains(value)) return {};
  llvm::SmallMapVector<unsigned, Dims, 2> held;
  for (const Dimension dim : dimsOf(value)) {
    for (const unsigned i : placementsByClass.lookup(classOf(value, dim.name))) {
      held[i].push_back(dim);
    }
  }
  SmallVector<Placement, 1> found;
  for (const auto& [i, dims] : held) {
    auto holdsMore = [&](const auto& other) {
      return other.second.size() > dims.size() && covers(other.second, dims);
    };
    if (llvm::any_of(held, holdsMore)) continue;
    found.push_back(placements[i]);
    found.back().rows.dims = dims;
  }
  return found;
}

bool RowAnalysis::follow(ReshapeOp op) {
  const DimsRef from = dimsOf(op.getX()), to = dimsOf(op);
  bool grew = false;
  if (const auto growing = op->getAttrOfType<ArrayAttr>(kGrowingDims)) {
    for (const StringAttr name : growing.getAsRange<StringAttr>()) {
      const Dimension dim = *lookUp(to, name);
      grew |= hasRows(op.getX()) && add({{{dim}, dim.size, {dim}}, {classOf(op, name)}});
    }
    return grew;
  }
  for (Placement placement : placementsOf(op.getX())) {
    const Rows rows = placement.rows;
    if (llvm::all_of(rows.dims, [&](Dimension dim) { return counterpartOf(dim, from, to); })) {
      for (const Dimension dim : rows.dims) {
        const StringAttr name = counterpartOf(dim, from, to)->name;
        const size_t i = lookUp(rows.span, dim.name) - rows.span.begin();
        placement.rows.span[i].name = name;
        placement.classes[i] = classOf(op, name);
      }
      grew |= add(placement);
    } else if (const std::optional<Rows> moved = regrouped(rows, size, from, to)) {
      grew |= add({*moved, llvm::map_to_vector<2>(
                               moved->span, [&](Dimension dim) { return classOf(op, dim.name); })});
    } else {
      scrambling.insert(op);
    }
  }
  return grew;
}

SmallVector<Rows, 1> RowAnalysis::rowsOf(Value value) const {
  return llvm::map_to_vector<1>(placementsOf(value), [](const Placement& p) { return p.rows; });
}

bool RowAnalysis::isPeriodic(const Rows& rows) const {
  return numElements(rows.span) > rows.stride * size;
}

Dims RowAnalysis::crossedBy(Operation* op) const {
  Dims along;
  if (isa<MeanOp, LogSumExpOp>(op)) {
    along = without(dimsOf(op->getOperand(0)), dimsOf(op->getResult(0)));
  } else if (auto shift = dyn_cast<ShiftOp>(op)) {
    along.push_back(*lookUp(dimsOf(shift), shift.getDimAttr()));
  } else if (auto attention = dyn_cast<AttentionOp>(op)) {
    along = without(dimsOf(attention.getK()), dimsOf(attention.getOut()));
    along.push_back(*lookUp(dimsOf(attention.getQ()), attention.getDepthDimAttr()));
  } else if (auto scan = dyn_cast<ScanOp>(op)) {
    along.push_back(scan.getDimension());
  } else if (auto shardable = dyn_cast<Shardable>(op)) {
    const ShardingRule rule = shardable.getShardingRule();
    along = join(rule.reduced, rule.whole);
    for (const WindowFactor& window : rule.windows) along.push_back(window.read);
  }
  Dims crossed;
  for (const Value operand : op->getOperands()) {
    for (const Rows& rows : rowsOf(operand)) {
      crossed.append(without(common(rows.dims, along), crossed));
    }
  }
  return crossed;
}

bool RowAnalysis::isStatistic(Operation* op) const {
  return !isa<ScanOp>(op) && !hasRows(op->getResult(0)) &&
         (scrambling.contains(op) ||
          llvm::any_of(op->getOperands(), [&](Value operand) { return hasRows(operand); }));
}

/// Padding rows come last. So an op may read them, or positions, as long as the true rows lie where
/// they would in a smaller batch.
bool RowAnalysis::canExcludePadding(Operation* op) const {
  if (auto statistic = dyn_cast<StatisticOp>(op)) return statistic.getTotal() != Total::none;
  if (scrambling.contains(op)) return false;
  auto comeOnce = [&](Value value, DimsRef dims) {
    return llvm::none_of(rowsOf(value), [&](const Rows& rows) {
      return isPeriodic(rows) && !common(rows.dims, dims).empty();
    });
  };
  if (isa<IotaOp>(op)) return comeOnce(op->getResult(0), dimsOf(op->getResult(0)));
  const Dims crossed = crossedBy(op);
  if (crossed.empty()) return true;
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    return crossed.size() == 1 && crossed[0].name == attention.getKeyDimAttr();
  }
  const Value x = op->getOperand(0);
  if (isa<ReduceOp, MeanOp, LogSumExpOp, EinsumOp>(op)) {
    return llvm::none_of(rowsOf(x), [&](const Rows& rows) {
      return isPeriodic(rows) && !common(rows.dims, crossed).empty() && !covers(crossed, rows.span);
    });
  }
  auto shift = dyn_cast<ShiftOp>(op);
  const bool looksBack = shift && !shift.getWrap() && shift.getOffsetAttr().getInt() >= 0;
  return (looksBack || isa<GatherOp>(op)) && comeOnce(x, crossed);
}

Operation* RowAnalysis::needsFullBatches() const {
  const auto* found = llvm::find_if_not(live, [&](Operation* op) { return canExcludePadding(op); });
  return found == live.end() ? nullptr : *found;
}

DenseSet<Value> RowAnalysis::sharedWithRows() const {
  SmallVector<Value> statistics, shared;
  for (Operation* op : live) {
    if (isStatistic(op)) statistics.push_back(op->getResult(0));
  }
  const DenseSet<Value> ofBatch =
      withDependents(statistics, [&](Value value) { return !hasRows(value); });
  for (const Value value : values) {
    if (!hasRows(value)) continue;
    for (OpOperand* use : flowsFrom(value)) {
      if (ofBatch.contains(use->get())) shared.push_back(use->get());
    }
  }
  return withSources(shared);
}

DenseSet<Value> RowAnalysis::fromPairs() const {
  return withDependents(llvm::filter_to_vector(values, [&](Value value) {
    const SmallVector<Rows, 1> all = rowsOf(value);
    return all.size() > 1 && !sameSet(all[0].dims, all[1].dims);
  }));
}

bool RowAnalysis::couplesRows() const {
  auto couples = [&](Operation* op) {
    if (isa<IotaOp>(op)) return hasRows(op->getResult(0));
    return !crossedBy(op).empty() && (!isStatistic(op) || isa<GatherOp>(op));
  };
  return !byPlace.empty() || llvm::any_of(live, couples) || needsFullBatches() != nullptr ||
         !sharedWithRows().empty();
}

}  // namespace meshc
