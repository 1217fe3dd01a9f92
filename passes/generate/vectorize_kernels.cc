// One index of a kernel is spread over the lanes. Values that depend on it become vectors, and the
// others stay scalars.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/generate/cpu_tiling.h"
#include "passes/generate/random_ops.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_VECTORIZEKERNELS
#include "passes/passes.h.inc"

namespace {

/// A bare pointer needs a static shape, and nothing checks accesses against it.
constexpr int64_t kBufferElements = int64_t{1} << 58;

bool isVector(Value value) { return isa<VectorType>(value.getType()); }

/// A 16-bit float moves as an integer, which LLVM never converts on the way.
Type storedAs(Type element) {
  return element.isFloat() && !element.isF32() ? IntegerType::get(element.getContext(), 16)
                                               : element;
}

vector::CombiningKind combiningKind(Reduction reduction, Type type) {
  using enum vector::CombiningKind;
  if (reduction == Reduction::sum) return ADD;
  if (isa<FloatType>(type)) return reduction == Reduction::max ? MAXIMUMF : MINIMUMF;
  return reduction == Reduction::max ? MAXSI : MINSI;
}

class Vectorizer {
 public:
  Vectorizer(loop::KernelOp kernel, int64_t registerLanes)
      : kernel(kernel), tiling(kernel, registerLanes), b(kernel.getLoc(), kernel) {}

  void run() {
    SmallVector<Type> types;
    for (const Value buffer : kernel.getBuffers()) {
      types.push_back(MemRefType::get(kBufferElements, storedAs(getElementTypeOrSelf(buffer))));
    }
    types.append(2, b.getIndexType());
    auto function = func::FuncOp::create(b, kernel.getSymName(), b.getFunctionType(types, {}));
    Block* entry = function.addEntryBlock();
    values.map(kernel.getBuffers(), entry->getArguments());
    b.setInsertionPointToEnd(entry);
    const ValueRange range = entry->getArguments().take_back(2);
    forRange(range[0], range[1], 1, {}, [&](Value task, ValueRange) {
      buildTask(task);
      return Totals();
    });
    func::ReturnOp::create(b);
  }

 private:
  using Totals = SmallVector<Value>;

  Value index(int64_t value) { return arith::ConstantIndexOp::create(b, value); }
  VectorType lanesOf(Type element) const { return VectorType::get(tiling.lanes, element); }
  Value widen(Value value) {
    return isVector(value) ? value
                           : vector::BroadcastOp::create(b, lanesOf(value.getType()), value);
  }
  Value withElement(Value value, Type element) {
    const Type type = isVector(value) ? lanesOf(element) : element;
    return type == value.getType() ? value : arith::BitcastOp::create(b, type, value);
  }
  Value laneNumbers() { return vector::StepOp::create(b, lanesOf(b.getIndexType())); }

  Totals forRange(Value from, Value to, int64_t step, ValueRange totals,
                  function_ref<Totals(Value, ValueRange)> body) {
    return scf::ForOp::create(b, from, to, index(step), totals,
                              [&](OpBuilder&, Location, Value i, ValueRange carried) {
                                scf::YieldOp::create(b, body(i, carried));
                              })
        .getResults();
  }

  /// Spreads `argument` over the lanes from `start` on; only `count` of them are in use.
  void enterLanes(Value argument, Value start, int64_t count) {
    lane = argument;
    laneStart = start;
    values.map(argument, arith::AddIOp::create(b, widen(start), laneNumbers()));
    mask = count == tiling.lanes ? Value()
                                 : arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                                         laneNumbers(), widen(index(count)));
  }

  void buildTask(Value task) {
    auto takeDigit = [&](int64_t size) -> Value {
      const Value digit = arith::RemUIOp::create(b, task, index(size));
      task = arith::DivUIOp::create(b, task, index(size));
      return digit;
    };
    const size_t spread = kernel.getColumnLanes() ? 0 : 1;
    const Value tile = spread != 0 ? takeDigit(tiling.tilesPerRow) : Value();
    for (size_t i = kernel.getRows().size() - spread; i-- > 0;) {
      values.map(kernel.getRowIndices()[i], takeDigit(kernel.getRows()[i]));
    }
    if (spread == 0) return build(*kernel.getBody());

    auto buildRows = [&](Value start, int64_t count) {
      enterLanes(kernel.getRowIndices().back(), start, count);
      build(*kernel.getBody());
      return Totals();
    };
    const int64_t tail = tiling.extent % tiling.lanes;
    const Value start = arith::MulIOp::create(b, tile, index(tiling.tile));
    const Value end = arith::MinSIOp::create(b, arith::AddIOp::create(b, start, index(tiling.tile)),
                                             index(tiling.extent - tail));
    forRange(start, end, tiling.lanes, {},
             [&](Value i, ValueRange) { return buildRows(i, tiling.lanes); });
    if (tail == 0) return;
    const Value isLast =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, tile, index(tiling.tilesPerRow - 1));
    scf::IfOp::create(b, isLast, [&](OpBuilder&, Location) {
      buildRows(index(tiling.extent - tail), tail);
      scf::YieldOp::create(b);
    });
  }

  void build(Block& block) {
    for (Operation& op : block) {
      if (auto sweep = dyn_cast<loop::SweepOp>(op)) {
        buildSweep(sweep);
      } else if (auto load = dyn_cast<loop::LoadOp>(op)) {
        values.map(load.getResult(), withElement(buildLoad(load), load.getType()));
      } else if (auto store = dyn_cast<loop::StoreOp>(op)) {
        buildStore(store);
      } else if (auto random = dyn_cast<loop::RandomOp>(op)) {
        Value key = values.lookup(random.getKey()), position = values.lookup(random.getIndex());
        values.map(random.getResult(), buildRandomUniform(b, key, random.getId(), position));
      } else if (!isa<loop::YieldOp>(op)) {
        buildArithmetic(op);
      }
    }
  }

  void buildArithmetic(Operation& op) {
    auto operands =
        llvm::map_to_vector(op.getOperands(), [&](Value x) { return values.lookup(x); });
    const bool varies = llvm::any_of(operands, isVector);
    if (varies) llvm::transform(operands, operands.begin(), [&](Value x) { return widen(x); });
    Operation* copy = b.clone(op, values);
    copy->setOperands(operands);
    if (varies) copy->getResult(0).setType(lanesOf(op.getResult(0).getType()));
  }

  /// Floats add up as doubles, so that a sum does not depend on how a layout divides its terms.
  Type totalType(loop::SweepOp sweep, unsigned i) {
    const bool isFloatSum = sweep.getType(i).isF32() && sweep.getReduction(i) == Reduction::sum;
    return isFloatSum ? b.getF64Type() : sweep.getType(i);
  }

  void buildSweep(loop::SweepOp sweep) {
    Totals totals;
    for (unsigned i = 0; i < sweep.getNumResults(); ++i) {
      const Type type = totalType(sweep, i);
      totals.push_back(
          widen(named::scalarConstant(b, type, identityOf(sweep.getReduction(i), type))));
    }
    totals = buildColumns(sweep, 0, totals);
    if (kernel.getColumnLanes()) mask = nullptr;
    for (auto [i, total] : llvm::enumerate(totals)) {
      const Type type = sweep.getType(i);
      if (kernel.getColumnLanes()) {
        total = vector::ReductionOp::create(b, combiningKind(sweep.getReduction(i), type), total);
      }
      if (totalType(sweep, i) != type) {
        total = arith::TruncFOp::create(b, isVector(total) ? lanesOf(type) : type, total);
      }
    }
    values.map(sweep.getResults(), totals);
  }

  Totals buildColumns(loop::SweepOp sweep, size_t column, ValueRange totals) {
    const ArrayRef<int64_t> sizes = kernel.getColumns();
    if (column == sizes.size()) return accumulate(sweep, totals);
    const Value argument = sweep.getBody()->getArgument(column);
    if (!kernel.getColumnLanes() || column + 1 != sizes.size()) {
      return forRange(index(0), index(sizes[column]), 1, totals, [&](Value i, ValueRange carried) {
        values.map(argument, i);
        return buildColumns(sweep, column + 1, carried);
      });
    }
    const int64_t tail = tiling.extent % tiling.lanes;
    const Value end = index(tiling.extent - tail);
    Totals whole = forRange(index(0), end, tiling.lanes, totals, [&](Value i, ValueRange carried) {
      enterLanes(argument, i, tiling.lanes);
      return accumulate(sweep, carried);
    });
    if (tail == 0) return whole;
    enterLanes(argument, end, tail);
    return accumulate(sweep, whole);
  }

  Totals accumulate(loop::SweepOp sweep, ValueRange totals) {
    build(*sweep.getBody());
    Totals next;
    for (const auto [i, term] : llvm::enumerate(sweep.getBody()->getTerminator()->getOperands())) {
      Value terms = widen(values.lookup(term));
      if (terms.getType() != totals[i].getType())
        terms = arith::ExtFOp::create(b, totals[i].getType(), terms);
      const auto kind = combiningKind(sweep.getReduction(i), term.getType());
      next.push_back(
          vector::makeArithReduction(b, b.getLoc(), kind, terms, totals[i], nullptr, mask));
    }
    return next;
  }

  /// Lane i is at `start + offsets[i]`; without offsets, at `start + i` if contiguous, else
  /// `start`.
  struct Address {
    Value start, offsets;
    bool contiguous = false;
  };

  template <class AccessOp>
  Address addressOf(AccessOp op, int64_t offset) {
    Address address{index(offset)};
    auto addOffsets = [&](Value steps, int64_t stride) {
      const Value term = arith::MulIOp::create(b, steps, widen(index(stride)));
      address.offsets = address.offsets ? arith::AddIOp::create(b, address.offsets, term) : term;
    };
    for (const auto [argument, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
      const Value position = argument == lane ? laneStart : values.lookup(argument);
      if (isVector(position)) {
        addOffsets(position, stride);
        continue;
      }
      address.start = arith::AddIOp::create(b, address.start,
                                            arith::MulIOp::create(b, position, index(stride)));
      if (argument != lane) continue;
      address.contiguous = stride == 1;
      if (stride != 1) addOffsets(laneNumbers(), stride);
    }
    if (address.offsets && address.contiguous) addOffsets(laneNumbers(), 1);
    return address;
  }

  Value allLanes() { return mask ? mask : widen(named::scalarConstant(b, b.getI1Type(), 1)); }

  Value buildLoad(loop::LoadOp op) {
    const Value buffer = values.lookup(op.getBuffer());
    const Value condition = op.getCondition() ? values.lookup(op.getCondition()) : Value();
    const Value zero = named::scalarConstant(b, storedAs(op.getType()), 0);
    const VectorType type = lanesOf(zero.getType());
    auto [start, offsets, contiguous] = addressOf(op, op.getOffset());
    if (!offsets && !contiguous) {
      if (!condition) return memref::LoadOp::create(b, buffer, start);
      // A condition that differs between lanes guards no index here, as the tensor has one
      // position.
      if (!isVector(condition)) start = arith::SelectOp::create(b, condition, start, index(0));
      const Value read = memref::LoadOp::create(b, buffer, start);
      return isVector(condition) ? arith::SelectOp::create(b, condition, widen(read), widen(zero))
                                 : arith::SelectOp::create(b, condition, read, zero);
    }
    if (!offsets && !condition && !mask) return vector::LoadOp::create(b, type, buffer, start);
    const Value active =
        condition ? arith::AndIOp::create(b, allLanes(), widen(condition)) : allLanes();
    if (offsets)
      return vector::GatherOp::create(b, type, buffer, start, offsets, active, widen(zero));
    return vector::MaskedLoadOp::create(b, type, buffer, start, active, widen(zero));
  }

  void buildStore(loop::StoreOp op) {
    const Value buffer = values.lookup(op.getBuffer());
    Value value = withElement(values.lookup(op.getValue()), storedAs(op.getValue().getType()));
    const auto [start, offsets, contiguous] = addressOf(op, 0);
    if (offsets) {
      vector::ScatterOp::create(b, Type(), buffer, start, offsets, allLanes(), widen(value));
    } else if (!contiguous) {
      // A kernel of one row has one lane.
      if (isVector(value)) value = vector::ExtractOp::create(b, value, 0);
      memref::StoreOp::create(b, value, buffer, start);
    } else if (mask) {
      vector::MaskedStoreOp::create(b, buffer, start, mask, widen(value));
    } else {
      vector::StoreOp::create(b, widen(value), buffer, start);
    }
  }

  loop::KernelOp kernel;
  CpuTiling tiling;
  ImplicitLocOpBuilder b;
  IRMapping values;
  /// The kernel's index that is spread, its first lane's value, and the lanes in use if not all.
  Value lane, laneStart, mask;
};

struct VectorizeKernelsPass : impl::VectorizeKernelsBase<VectorizeKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (Operation& op : llvm::make_early_inc_range(*getOperation().getBody())) {
      if (auto kernel = dyn_cast<loop::KernelOp>(op)) Vectorizer(kernel, registerLanes).run();
      op.erase();
    }
  }
};

}  // namespace
}  // namespace meshc
