#include "ir/named/merged_softmax.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// A cache's dimensions, by their parts.
struct CacheForm {
  CacheForm(Value cache, size_t rowRank, StringAttr dim) {
    const DimsRef dims = dimsOf(cache);
    const size_t place = lookUp(dims, dim) - dims.begin();
    rows = dims.take_front(rowRank);
    beams = dims[rowRank];
    heads = dims.slice(rowRank + 1, place - rowRank - 1);
    entries = dims[place];
    entry = dims.drop_front(place + 1);
  }
  template <class Op>
  explicit CacheForm(Op op) : CacheForm(op.getCache(), op.getRowRank(), op.getDimAttr()) {}

  static bool fits(Value cache, size_t rowRank, StringAttr dim) {
    return dimsOf(cache).size() > rowRank && has(dimsOf(cache).drop_front(rowRank + 1), dim);
  }

  DimsRef rows, heads, entry;
  Dimension beams, entries;
};

/// The dimensions of `cached_attention`.
struct CachedQueries {
  explicit CachedQueries(CachedAttentionOp op)
      : k(op.getK(), op.getRowRank(), op.getEntriesDim().name),
        all(dimsOf(op.getQ()).drop_back()),
        token(all[op.getRowRank()]),
        group(all.drop_front(op.getRowRank() + 1 + k.heads.size())),
        depth(dimsOf(op.getQ()).back()),
        valueDepth(dimsOf(op.getV()).back()) {}

  /// Those that a kernel walks with one stride each.
  std::array<DimsRef, 5> levels() const { return {k.rows, token, k.heads, group, k.entries}; }

  CacheForm k;
  DimsRef all;
  Dimension token;
  DimsRef group;
  Dimension depth, valueDepth;
};

bool isAbsentOr(Value operand, DimsRef dims) { return !operand || dimsOf(operand) == dims; }

template <class Op>
bool picksEntries(Op op, const CacheForm& cache) {
  const DimsRef entries = dimsOf(op.getEntries());
  return entries.take_front(cache.rows.size()) == cache.rows &&
         isAbsentOr(op.getSlots(), cache.rows) && isAbsentOr(op.getBeams(), entries);
}

void makeDenseIfGiven(MutableOperandRange operands) {
  for (OpOperand& operand : operands) makeDense(operand, dimsOf(operand.get()));
}

/// Entries count from the start of this device's share, so those of other devices fall outside it.
Value ownEntries(LocalBuilder& b, Value entries, Dimension dim) {
  return b.isSplit(dim) ? (b(entries) - b.startOf(dim)).value : entries;
}

template <class Op>
Call cacheCall(Op op, StringRef kernel, Value values) {
  const CacheForm cache(op);
  return {.kernel = kernel,
          .shape = {{"rows", numElements(cache.rows)},
                    {"tokens", numElements(dimsOf(op.getEntries()).drop_front(op.getRowRank()))},
                    {"beams", cache.beams.size},
                    {"heads", numElements(cache.heads)},
                    {"entries", cache.entries.size},
                    {"entry_bytes", numElements(cache.entry) * typeOf(values).getElementBytes()}},
          .arguments = {Fields{{"entries", Pointer{op.getEntries()}},
                               {"slots", Pointer{op.getSlots()}},
                               {"beams", Pointer{op.getBeams()}}},
                        Pointer{op.getCache()}, Pointer{values}}};
}

}  // namespace

bool writesCache(Operation* op) {
  return op->walk([](CacheWriteOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

LogicalResult CacheWriteOp::verify() {
  if (CacheForm::fits(getCache(), getRowRank(), getDimAttr())) {
    const CacheForm cache(*this);
    const Dims written = join(dimsOf(getEntries()), join(cache.heads, cache.entry));
    if (picksEntries(*this, cache) && getX().getType() == typeOf(getCache()).withDims(written))
      return success();
  }
  return emitOpError("needs an entry of its cache for each token of each row");
}

ShardingRule CacheWriteOp::getShardingRule() {
  const CacheForm cache(*this);
  return {.factors = unite(dimsOf(getX()), dimsOf(getCache())),
          .whole = {cache.beams},
          .ordered = {cache.entries}};
}

SmallVector<Value> CacheWriteOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  SmallVector<Value> own(operands);
  own[2] = ownEntries(b, own[2], CacheForm(*this).entries);
  return b.cloneLocally(*this, own)->getResults();
}

// No entry in a cache's padding is written or read, and a padding row has a slot of its own.
void CacheWriteOp::excludePadding(Padding&) {}
void CacheReadOp::excludePadding(Padding&) {}

void CacheWriteOp::arrangeOperands() {
  makeDenseIfGiven(MutableOperandRange(*this, 1, getNumOperands() - 1));
}

Work CacheWriteOp::getWork(int64_t) { return {Work::Kind::Loop, 0, 2 * bytesOf(getX())}; }

Call CacheWriteOp::getCall(Alignments) { return cacheCall(*this, "cache_write", getX()); }

LogicalResult CacheReadOp::verify() {
  if (CacheForm::fits(getCache(), getRowRank(), getDimAttr())) {
    const CacheForm cache(*this);
    if (picksEntries(*this, cache) && cache.heads.empty() &&
        getType() == typeOf(getCache()).withDims(join(dimsOf(getEntries()), cache.entry))) {
      return success();
    }
  }
  return emitOpError("needs to give an entry of its cache for each of its entries");
}

ShardingRule CacheReadOp::getShardingRule() {
  const CacheForm cache(*this);
  return {.factors = Dims(dimsOf(getResult())), .whole = {cache.beams, cache.entries}};
}

SmallVector<Value> CacheReadOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalByRule(b, *this, operands);
}

void CacheReadOp::arrangeOperands() {
  makeDenseIfGiven(MutableOperandRange(*this, 1, getNumOperands() - 1));
}

Work CacheReadOp::getWork(int64_t) { return {Work::Kind::Loop, 0, 2 * bytesOf(getResult())}; }

Call CacheReadOp::getCall(Alignments) { return cacheCall(*this, "cache_read", getResult()); }

LogicalResult CachedAttentionOp::verify() {
  const DimsRef q = dimsOf(getQ()), k = dimsOf(getK()), v = dimsOf(getV());
  if (k.size() < getRowRank() + 3 || q.size() + 1 < k.size() || v.size() != k.size() ||
      k.drop_back() != v.drop_back() || k.back() != q.back()) {
    return emitOpError("needs two caches that differ only in their depth");
  }
  const CachedQueries dims(*this);
  const Dims tokens = join(dims.k.rows, dims.token), scores = join(dims.all, dims.k.entries);
  auto fits = [](Value x, DimsRef all) { return !x || covers(all, dimsOf(x)); };
  if (dims.all != DimsRef(join(tokens, join(dims.k.heads, dims.group))) ||
      !fits(getFirstKey(), dims.all) || !fits(getLastKey(), dims.all) || !fits(getMask(), scores) ||
      !fits(getBias(), scores) || !fits(getRingStart(), {}) || !fits(getRingSize(), {}) ||
      !isAbsentOr(getSlots(), dims.k.rows) ||
      (getLineage() && dimsOf(getLineage()).drop_back() != DimsRef(tokens))) {
    return emitOpError("has an operand that does not broadcast to its queries");
  }
  if (dimsOf(getOut()) == DimsRef(join(dims.all, dims.valueDepth)) && dimsOf(getLse()) == dims.all)
    return success();
  return emitOpError("needs a value and a logsumexp for each query");
}

ShardingRule CachedAttentionOp::getShardingRule() {
  const CachedQueries dims(*this);
  return {.factors = unite(join(dimsOf(getQ()), dims.k.entries), dims.valueDepth),
          .reduced = {dims.k.entries},
          .whole = {dims.k.beams, dims.depth},
          .ordered = {dims.k.entries}};
}

SmallVector<Value> CachedAttentionOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const Dimension entries = CachedQueries(*this).k.entries;
  SmallVector<Value> own(operands);
  Value& start = own[getRingStartMutable().getOperandNumber()];
  start = ownEntries(b, start, entries);
  auto local = cast<CachedAttentionOp>(b.cloneLocally(*this, own));
  return mergeSoftmax(b, b(local.getOut()), b(local.getLse()), b.axesOfAll(entries));
}

void CachedAttentionOp::excludePadding(Padding& padding) {
  padding.refuse(*this, CachedQueries(*this).depth, "a cache is multiplied along it");
}

SmallVector<OpOperand*> CachedAttentionOp::getMultiplicands() { return {&getQMutable()}; }

ValueRange CachedAttentionOp::getRoundedResults() { return getResults().take_front(); }

void CachedAttentionOp::arrangeOperands() {
  const CachedQueries dims(*this);
  for (const MutableOperandRange& dense :
       {MutableOperandRange(getQMutable()), getSlotsMutable(), getLineageMutable()}) {
    makeDenseIfGiven(dense);
  }
  for (const MutableOperandRange& strided :
       {MutableOperandRange(getFirstKeyMutable()), MutableOperandRange(getLastKeyMutable()),
        getMaskMutable(), getBiasMutable()}) {
    for (OpOperand& operand : strided) {
      Dims regular;
      bool isRegular = true;
      for (const DimsRef level : dims.levels()) {
        if (!common(level, dimsOf(operand.get())).empty()) llvm::append_range(regular, level);
        isRegular &= mergedStride(level, stridesOf(operand.get())).has_value();
      }
      if (!isRegular) copyOperand(operand, regular);
    }
  }
}

/// As if the caches were full.
Work CachedAttentionOp::getWork(int64_t) {
  const CachedQueries dims(*this);
  const auto layers = static_cast<double>(getLayers());
  const double scores = entriesOf(dims.all) * entriesOf(dims.k.entries) / layers;
  Work work{Work::Kind::Loop, scores * (entriesOf(dims.depth) + entriesOf(dims.valueDepth)),
            bytesOf(ValueRange{getK(), getV()}) / layers};
  work.blocks = entriesOf(dims.all);
  return work;
}

Call CachedAttentionOp::getCall(Alignments) {
  const CachedQueries dims(*this);
  Fields shape{{"precision", precisionOf(getQ())},
               {"rows", numElements(dims.k.rows)},
               {"tokens", dims.token.size},
               {"beams", dims.k.beams.size},
               {"heads", numElements(dims.k.heads)},
               {"group", numElements(dims.group)},
               {"entries", dims.k.entries.size},
               {"positions", getLineage() ? dimsOf(getLineage()).back().size : 0},
               {"depth", dims.depth.size},
               {"value_depth", dims.valueDepth.size},
               {"scale", getScale().convertToFloat()}};
  Fields inputs{{"ring_start", Pointer{getRingStart()}},
                {"ring_size", Pointer{getRingSize()}},
                {"slots", Pointer{getSlots()}},
                {"lineage", Pointer{getLineage()}}};
  for (const auto& [name, tensor] : {std::pair<StringRef, Value>("first_key", getFirstKey()),
                                     {"last_key", getLastKey()},
                                     {"mask", getMask()},
                                     {"bias", getBias()}}) {
    if (!tensor) continue;
    Fields strides;
    for (const auto& [field, level] :
         llvm::zip(std::array{"row", "token", "head", "member", "entry"}, dims.levels())) {
      strides.push_back({field, mergedStride(level, stridesOf(tensor)).value_or(0)});
    }
    shape.push_back({name, strides});
    inputs.push_back({name, Pointer{tensor}});
  }
  return {.kernel = "cached_attention",
          .shape = shape,
          .arguments = {inputs, Pointer{getQ()}, Pointer{getK()}, Pointer{getV()},
                        Pointer{getOut()}, Pointer{getLse()}}};
}

}  // namespace meshc::named
