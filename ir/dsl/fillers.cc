#include "ir/dsl/fillers.h"

#include "ir/dsl/recorder.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

Dims withoutUnits(DimsRef dims) {
  return llvm::filter_to_vector<4>(dims, [](Dimension dim) { return dim.size != 1; });
}

Expr exampleCount(named::Builder& b) {
  return b(ScalarOp::create(b, NamedType::get(b.getI32Type(), {}), "examples"));
}

/// Dimensions along which, row-major, each `stride` entries belong to the next row of the batch.
struct Rows {
  Dims dims;
  int64_t stride;
  bool operator==(const Rows&) const = default;
};

/// In program order.
SmallVector<Operation*> opsBehindOutputs(ProgramOp program) {
  SetVector<Operation*> live;
  auto isLive = [&](Operation* op) { return live.contains(op); };
  program.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation* op) {
    if (isa<OutputOp>(op) || llvm::any_of(op->getUsers(), isLive) ||
        (isa<YieldOp>(op) && isLive(op->getParentOp()))) {
      live.insert(op);
    }
  });
  return llvm::to_vector(llvm::reverse(live));
}

class FillerExcluder {
 public:
  FillerExcluder(ProgramOp program, const DenseSet<Value>& unscaled)
      : program(program), unscaled(unscaled), examples(withoutUnits(exampleDims(program))) {}

  void run() {
    if (examples.empty()) return;
    const SmallVector<Operation*> ops = opsBehindOutputs(program);
    known.push_back({examples, 1});
    for (Operation* op : ops) {
      if (auto reshape = dyn_cast<ReshapeOp>(op)) follow(reshape);
    }
    for (Operation* op : ops) {
      for (const Rows& rows : known) visit(op, rows);
    }
  }

 private:
  void follow(ReshapeOp op) {
    const Dims from = withoutUnits(dimsOf(op.getX())), to = withoutUnits(dimsOf(op));
    for (const Rows& rows : std::vector(known)) {
      if (!covers(from, rows.dims)) continue;
      const auto found = std::ranges::search(from, rows.dims);
      if (found.empty()) return refuse(op);
      int64_t outer = numElements({from.begin(), found.begin()});
      int64_t inner = numElements({found.end(), from.end()});
      DimsRef dims = to;
      for (; outer % dims.front().size == 0; dims = dims.drop_front()) {
        outer /= dims.front().size;
      }
      for (; inner % dims.back().size == 0; dims = dims.drop_back()) {
        inner /= dims.back().size;
      }
      if (numElements(dims) > INT32_MAX) return refuse(op);
      const Rows renamed{Dims(dims), rows.stride * inner};
      if (!llvm::is_contained(known, renamed)) known.push_back(renamed);
    }
  }

  void visit(Operation* op, const Rows& rows) {
    auto shardable = dyn_cast<Shardable>(op);
    auto holdsRows = [&](Value value) { return covers(dimsOf(value), rows.dims); };
    if (!shardable || llvm::none_of(op->getOperands(), holdsRows)) return;
    const ShardingRule rule = shardable.getShardingRule();
    auto along = [&](DimsRef dims) { return !common(rows.dims, dims).empty(); };
    auto shift = dyn_cast<ShiftOp>(op);
    auto attention = dyn_cast<AttentionOp>(op);
    if (along(rule.whole) || (shift && has(rows.dims, shift.getDimAttr())) ||
        (attention && has(rows.dims, attention.getKeyDimAttr()))) {
      return refuse(op);
    }
    if (!along(rule.reduced)) return;
    if (!isa<ReduceOp, EinsumOp>(op)) return refuse(op);

    named::Builder b(op);
    for (OpOperand& operand : op->getOpOperands()) {
      if (!holdsRows(operand.get())) continue;
      operand.set(select(isExample(b, rows), b(operand.get()),
                         identityOf(rule.combiner, elementOf(operand.get()))));
    }
    const bool isShared = returnsToRows(op);
    if (isShared) program->setDiscardableAttr(kSharesSums, b.getUnitAttr());
    // A product over rows whose result returns to rows moves entries rather than averaging them.
    if (rule.combiner == Reduction::sum && !unscaled.contains(op->getResult(0)) &&
        !(isShared && isa<EinsumOp>(op))) {
      scaleToFullBatch(op->getResult(0));
    }
  }

  Expr isExample(named::Builder& b, const Rows& rows) const {
    auto over = [](Expr x, int64_t n) {
      return named::apply<FloorDivOp>(x, x.literal(static_cast<double>(n)));
    };
    const int64_t batch = numElements(examples);
    Expr row = Recorder::flatIndex(b, rows.dims, rows.dims, b.getI32Type());
    if (rows.stride != 1) row = over(row, rows.stride);
    if (numElements(rows.dims) > rows.stride * batch) {
      row = row - over(row, batch) * static_cast<double>(batch);
    }
    return compare(Comparison::lt, row, exampleCount(b));
  }

  bool returnsToRows(Operation* op) const {
    SetVector<Operation*> later;
    getForwardSlice(op, &later);
    return llvm::any_of(later, [&](Operation* user) {
      return user->getNumResults() != 0 && llvm::any_of(known, [&](const Rows& rows) {
               return covers(dimsOf(user->getResult(0)), rows.dims);
             });
    });
  }

  /// An integer is scaled where it becomes a float.
  void scaleToFullBatch(Value sum) {
    if (!typeOf(sum).isFloat()) {
      for (Operation* user : llvm::to_vector(sum.getUsers())) {
        if (!isa<CastOp, MaxOp>(user)) return refuse(sum.getDefiningOp());
        scaleToFullBatch(user->getResult(0));
      }
      return;
    }
    named::Builder b(sum.getDefiningOp());
    b.setInsertionPointAfterValue(sum);
    const Value scaled = b(sum) / exampleShare(b, examples);
    sum.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
  }

  void refuse(Operation* op) {
    if (!program->hasAttr(kMixesRows)) program->setDiscardableAttr(kMixesRows, op->getLoc());
  }

  ProgramOp program;
  const DenseSet<Value>& unscaled;
  Dims examples;
  std::vector<Rows> known;
};

}  // namespace

Expr exampleShare(named::Builder& b, DimsRef examples) {
  const Expr count = convert(exampleCount(b), b.getF32Type());
  return count / count.literal(static_cast<double>(numElements(examples)));
}

void excludeFillers(ProgramOp program, const DenseSet<Value>& unscaled) {
  FillerExcluder(program, unscaled).run();
}

}  // namespace meshc
