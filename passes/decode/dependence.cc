#include "passes/decode/dependence.h"

#include "ir/named/examples.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool raise(Sequence& sequence, Sequence least) {
  return std::exchange(sequence, std::max(sequence, least)) < least;
}

/// Whether `to` has grown.
bool absorb(Dependence& to, const Dependence& from) {
  bool grew = raise(to.on, from.on);
  for (const auto& [dim, sequence] : from.along) grew |= raise(to.along[dim], sequence);
  return grew;
}

}  // namespace

bool isWithinScan(Operation* op, StringAttr dim) {
  auto scan = op->getParentOfType<ScanOp>();
  return scan && (scan.getDimAttr() == dim || isWithinScan(scan, dim));
}

Dimension lengthOf(Value sequence) {
  auto function = sequence.getParentRegion()->getParentOfType<FunctionOp>();
  return without(dimsOf(sequence), exampleDims(function)).front();
}

Dependences::Dependences(GenerateOp generate) {
  auto begin = [&](Value ids, Sequence sequence) {
    if (!ids) return;
    sequences.push_back(ids);
    dependences[ids].on = dependences[ids].along[lengthOf(ids).name] = sequence;
  };
  begin(generate.getTokens(), Sequence::generated);
  begin(generate.getSource(), Sequence::source);
  begin(generate.getMask(), generate.getSource() ? Sequence::source : Sequence::generated);
  visit(*generate->getBlock());
}

const Dependence& Dependences::of(Value value) const {
  static const Dependence kNone;
  const auto found = dependences.find(value);
  return found == dependences.end() ? kNone : found->second;
}

bool Dependences::isRecurrence(ScanOp scan) const {
  return llvm::any_of(scan.getStacks(), [&](Value stack) {
    return along(stack, scan.getDimAttr()) == Sequence::generated;
  });
}

SmallVector<ScanOp> Dependences::loopsAround(Value value) const {
  SmallVector<ScanOp> loops;
  for (auto scan = value.getParentRegion()->getParentOfType<ScanOp>(); scan;
       scan = scan->getParentOfType<ScanOp>()) {
    if (!isRecurrence(scan)) loops.insert(loops.begin(), scan);
  }
  return loops;
}

Sequence Dependences::ofKeys(AttentionOp attention) const {
  Sequence keys = Sequence::none;
  for (const Value operand : attention->getOperands())
    raise(keys, along(operand, attention.getKeyDimAttr()));
  return keys;
}

void Dependences::visit(Block& block) {
  for (Operation& op : block) {
    if (auto scan = dyn_cast<ScanOp>(op)) {
      visit(scan);
      continue;
    }
    for (const OpResult result : op.getResults()) {
      if (llvm::is_contained(sequences, result)) continue;
      if (Dependence own = ofResult(result); own.on != Sequence::none)
        dependences[result] = std::move(own);
    }
  }
}

void Dependences::visit(ScanOp scan) {
  const StringAttr dim = scan.getDimAttr();
  auto flow = [&](ValueRange from, ValueRange to, Sequence positions) {
    bool grew = false;
    for (const auto [source, target] : llvm::zip(from, to)) {
      Dependence given = of(source);
      given.along.erase(dim);
      if (positions != Sequence::none) raise(given.on, given.along[dim] = positions);
      if (!llvm::is_contained(sequences, target)) grew |= absorb(dependences[target], given);
    }
    return grew;
  };
  Sequence positions = Sequence::none;
  for (const Value stack : scan.getStacks()) raise(positions, along(stack, dim));
  const Sequence within = isRecurrence(scan) ? positions : Sequence::none;
  const ValueRange yielded = scan.getYield()->getOperands(), results = scan.getResults();
  flow(scan.getOperands(), scan.getBody()->getArguments(), within);
  for (bool grew = true; grew; grew = flow(yielded, scan.getCarried(), within))
    visit(*scan.getBody());
  flow(scan.getCarried(), results, Sequence::none);
  flow(yielded.drop_front(scan.getNumCarried()), results.drop_front(scan.getNumCarried()),
       positions);
}

Dependence Dependences::ofResult(OpResult result) const {
  Operation* op = result.getOwner();
  Dependence own;
  for (const Value operand : op->getOperands()) {
    raise(own.on, of(operand).on);
    for (const auto& [dim, sequence] : of(operand).along) {
      if (isWithinScan(op, dim)) raise(own.along[dim], sequence);
    }
    if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      for (const auto& [from, to] : reshape.getRenamedDims()) {
        if (const Sequence sequence = along(operand, from.name); sequence != Sequence::none)
          own.along[to.name] = sequence;
      }
      continue;
    }
    for (const auto& [dim, sequence] : of(operand).along) {
      if (!has(dimsOf(result), dim)) continue;
      // What has more or fewer positions than the source is computed whole.
      if (sequence == Sequence::generated || sizeAlong(result, dim) == sizeAlong(operand, dim))
        raise(own.along[dim], sequence);
    }
  }
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && ofKeys(attention) == Sequence::generated) {
    own.along[attention.getQueryDimAttr()] = Sequence::generated;
  }
  return own;
}

}  // namespace meshc
