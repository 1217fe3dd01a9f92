// A table that the loss only looks rows up in is replaced, for one step, by a table of just those
// rows. Its gradient is dense but small, so sums over devices and microbatches need nothing new.

#include "ir/dsl/sparse_update.h"

#include <bit>

#include "ir/named/dataflow.h"

using mlir::Operation;
using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

/// A GPU sorts twice as many, which leaves room for padding.
constexpr int64_t kMaxSortedLookups = int64_t{1} << 25;

/// Those of the function's own ops that `values` are computed from.
llvm::DenseSet<Operation*> opsBehind(FunctionOp function, llvm::SmallVector<Value> values) {
  llvm::DenseSet<Operation*> ops;
  while (!values.empty()) {
    Operation* op = values.pop_back_val().getDefiningOp();
    if (op == nullptr || op->getParentOp() != function || !ops.insert(op).second) continue;
    op->walk([&](Operation* inner) { llvm::append_range(values, inner->getOperands()); });
  }
  return ops;
}

/// The rows of one table that a step looks up.
class LookedUpRows {
 public:
  /// `reached` holds the values that the loss has a gradient for.
  LookedUpRows(Recorder& r, ReadOp read, const llvm::DenseSet<Value>& reached)
      : r(r), read(read), b(read) {
    for (mlir::OpOperand& use : read->getUses()) {
      Operation* user = use.getOwner();
      if (llvm::isa<GradientsOp>(user) || user->hasTrait<ZeroDerivative>()) continue;
      if (llvm::isa<FunctionOp, UpdateOp, ScanOp>(user->getParentOp()) &&
          llvm::none_of(flowsTo(use), [&](Value next) { return reached.contains(next); }))
        continue;
      if (auto lookup = llvm::dyn_cast<GatherOp>(user)) {
        lookups.push_back(lookup);
        ids.push_back(lookup.getIds());
      } else {
        wholeReader = user;
      }
    }
    earlier = opsBehind(r.function, ids);
  }

  /// Whether it is a table that can be trained by rows. Records why not, if it is a table.
  bool check() {
    if (lookups.empty()) return false;
    if (wholeReader != nullptr) return refuse(wholeReader, "the loss also reads all of it here");
    for (GatherOp lookup : lookups) {
      if (read.lookUpVariable(*r.symbols).getItemRank() > 0 ||
          lookup.getDimAttr() != dimsOf(read)[0].name)
        return refuse(lookup, "this lookup is not along the first dimension of a stored tensor");
      if (!common(dimsOf(lookup.getIds()), dimsOf(read)).empty())
        return refuse(lookup, "these ids share a dimension with it");
      if (lookup.getIds().getParentBlock() != r.function.getBody())
        return refuse(lookup, "these ids are made inside a loop");
      if (opsBehind(r.function, {lookup.getIds()}).contains(read))
        return refuse(lookup, "these ids are computed from it");
    }
    return true;
  }

  /// Gives the table of the looked-up rows, which the lookups then read.
  ReadRowsOp replaceTable() {
    // All ids must be known before the first lookup.
    Operation* first = read->getNextNode();
    for (Operation& op : llvm::make_early_inc_range(
             llvm::make_range(first->getIterator(), r.function.getBody()->end()))) {
      if (!earlier.contains(&op)) continue;
      if (&op == first) {
        first = first->getNextNode();
      } else {
        op.moveBefore(first);
      }
    }
    b.setInsertionPoint(first);

    Dims taken(dimsOf(read));
    int64_t count = 0;
    for (const Value own : ids) {
      llvm::append_range(taken, dimsOf(own));
      count += typeOf(own).getNumElements();
    }
    const Dimension whole = dimsOf(read)[0];
    const Dimension slots{freshName(b.getContext(), taken, "looked_up"),
                          std::min(count, whole.size)};
    const Value rowIds = count < whole.size ? placeBySorting(slots) : placeAsInTable(slots);
    const NamedType type = read.getType().withDims(replace(dimsOf(read), whole.name, slots));
    auto rows = ReadRowsOp::create(b, type, read, rowIds);
    for (auto [lookup, own] : llvm::zip(lookups, ids)) {
      lookup.getTableMutable().assign(rows);
      lookup.getIdsMutable().assign(own);
      lookup.setDimAttr(slots.name);
    }
    return rows;
  }

 private:
  bool refuse(Operation* op, llvm::StringRef reason) {
    named::Builder outside = r.metadata();
    outside.setLoc(op->getLoc());
    WholeTableOp::create(outside, read.lookUpVariable(*r.symbols).getStoredName(), reason);
    return false;
  }

  // These two give the id of the row in each slot, or -1, and turn `ids` into slots.

  /// A table that is no larger than its lookups keeps a slot for every row.
  Value placeAsInTable(Dimension slots) {
    const auto type = NamedType::get(b.getF32Type(), slots);
    Expr hits = b.constant(0, b.getF32Type());
    for (const Value own : ids) {
      const Expr ones = broadcast(hits.literal(1), dimsOf(own));
      hits = hits + b(ScatterOp::create(b, type, ones.value, own, Value(), slots.name));
    }
    return select(compare(Comparison::gt, hits, 0), b.iota(slots), -1);
  }

  /// A row's slot is the first place of its id among all ids in order.
  Value placeBySorting(Dimension slots) {
    using enum Comparison;
    if (slots.size > kMaxSortedLookups) {
      r.fail("a step looks up {0} rows of '{1}', but the limit is {2}; lower the batch", slots.size,
             read.lookUpVariable(*r.symbols).getStoredName(), kMaxSortedLookups);
    }
    const Expr sorted = b(SortOp::create(b, NamedType::get(b.getI32Type(), slots), ids, Value()));
    auto isRow = [&](Expr id) {
      return apply<AndOp>(compare(ge, id, 0), compare(lt, id, dimsOf(read)[0].size));
    };
    for (Value& own : ids) {
      // A binary search for the number of smaller ids.
      Expr smaller = sorted.literal(0);
      for (uint64_t step = std::bit_floor<uint64_t>(slots.size); step > 0; step /= 2) {
        const Expr probe = smaller + step;
        const Expr isSmaller = compare(lt, gather(sorted, probe + -1, slots.name), b(own));
        smaller = select(apply<AndOp>(compare(le, probe, slots.size), isSmaller), probe, smaller);
      }
      own = broadcast(select(isRow(b(own)), smaller, -1), dimsOf(own));
    }
    const Expr before = b(ShiftOp::create(b, typeOf(sorted), sorted.value, slots.name, 1));
    const Expr isFirst = apply<OrOp>(compare(eq, b.iota(slots), 0), compare(ne, sorted, before));
    return select(apply<AndOp>(isFirst, isRow(sorted)), sorted, -1);
  }

  Recorder& r;
  ReadOp read;
  named::Builder b;
  llvm::SmallVector<GatherOp> lookups;
  llvm::SmallVector<Value> ids;
  llvm::DenseSet<Operation*> earlier;
  Operation* wholeReader = nullptr;
};

/// Whether each row that is computed from `rows` needs only the same row of it.
bool staysInItsRow(ReadRowsOp rows) {
  const mlir::StringAttr slots = dimsOf(rows)[0].name;
  auto isWritten = [](Value value) { return value.getDefiningOp<WriteRowsOp>() != nullptr; };
  return llvm::all_of(withDependents(rows.getResult()), [&](Value value) {
    if (isWritten(value)) return value.getDefiningOp<WriteRowsOp>().getIds() == rows.getIds();
    Operation* op = value.getDefiningOp();
    return op != nullptr && has(dimsOf(value), slots) &&
           (op->hasTrait<Entrywise>() || llvm::isa<ReadRowsOp, BroadcastOp, ReduceOp, MeanOp>(op));
  });
}

}  // namespace

void Update::make_tables_sparse(Where where) {
  Recorder& r = Recorder::at(where);
  UpdateOp update = r.function.getUpdate();
  const llvm::DenseSet<Value> reached = valuesWithGradient(r.loss);
  for (auto [i, p] : llvm::enumerate(parameters)) {
    mlir::BlockArgument gradient = update.getBody()->getArgument(i);
    auto read = r.value(p.value).value.getDefiningOp<ReadOp>();
    if (!read) continue;
    LookedUpRows table(r, read, reached);
    if (!table.check()) continue;
    if (!gradient.hasOneUse() || r.value(p.gradient).value != gradient)
      r.fail("make_tables_sparse changes the gradients, so call it before anything reads them");
    ReadRowsOp rows = table.replaceTable();
    Value result = update.getGradients()[i];
    result.getDefiningOp<GradientsOp>().getValuesMutable()[i].set(rows);
    result.setType(rows.getType());
    gradient.setType(rows.getType());
    OutputOp::create(r.b, Outcome::gradient_ids, rows.getIds(), p.name);
    p.value = r.wrap(rows);
    p.axes[0][0] = p.value.shape()[0];
    p.is_sparse = true;
  }
}

llvm::DenseSet<Value> valuesWithGradient(Value loss) {
  return withSources(loss, [](Value value) {
    Operation* op = value.getDefiningOp();
    return typeOf(value).isFloat() && (op == nullptr || !op->hasTrait<ZeroDerivative>());
  });
}

ReadOp readBehind(Value value) {
  if (auto rows = value.getDefiningOp<ReadRowsOp>()) value = rows.getTable();
  return value.getDefiningOp<ReadOp>();
}

std::vector<Shape> withAllRows(Recorder& r, const Update::Parameter& parameter,
                               std::vector<Shape> axes) {
  if (!parameter.is_sparse) return axes;
  const Dim slots = parameter.value.shape()[0];
  if (!axes.empty() && !axes[0].empty() && axes[0][0] == slots) {
    const Dimension whole = dimsOf(readBehind(r.value(parameter.value)))[0];
    axes[0][0] = {whole.name.str(), whole.size};
  }
  if (llvm::any_of(axes, [&](const Shape& axis) { return llvm::is_contained(axis, slots); }))
    r.fail("a state of the table '{0}' must have its rows first", parameter.name);
  return axes;
}

Tensor stateInRows(Recorder& r, const Update::Parameter& parameter, const std::vector<Shape>& axes,
                   ReadOp state) {
  if (withAllRows(r, parameter, axes) == axes) return r.wrap(state);
  const Value ids = r.value(parameter.value).value.getDefiningOp<ReadRowsOp>().getIds();
  const NamedType type = state.getType().withDims(join(dimsOf(ids), dimsOf(state).drop_front()));
  return r.wrap(ReadRowsOp::create(r.b, type, state, ids));
}

void assignWholeOrRows(Recorder& r, Value target, Expr value) {
  value = broadcast(value, dimsOf(target));
  if (auto rows = target.getDefiningOp<ReadRowsOp>()) {
    target = rows.getTable();
    value = r.b(WriteRowsOp::create(r.b, target.getType(), target, rows.getIds(), value.value));
  }
  AssignOp::create(r.b, target, value.value);
}

void finishSparseUpdate(Recorder& r) {
  mlir::Block* body = r.function.getUpdate().getBody();
  for (ReadRowsOp rows : body->getOps<ReadRowsOp>()) rows.setOnlyOwn(staysInItsRow(rows));
  // A kernel may read its rows again, and a table that is read after its write must be copied.
  for (WriteRowsOp write : llvm::to_vector(body->getOps<WriteRowsOp>())) {
    write->moveBefore(body, body->end());
    write->user_begin()->moveBefore(body, body->end());
  }
}

}  // namespace meshc
