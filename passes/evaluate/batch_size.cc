#include "passes/evaluate/batch_size.h"

#include <cmath>

#include "ir/named/examples.h"
#include "passes/evaluate/rows.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Three sizes fix a parabola, and one more tests it.
constexpr int64_t kSizes = 4;
/// The model may have computed the constant in floats.
constexpr double kRounding = 2e-6;

/// By the place in the model that made them, since a larger batch may need more ops elsewhere.
template <class Op>
using ByPlace = llvm::MapVector<Location, SmallVector<Op>>;

template <class Op>
ByPlace<Op> opsByPlace(FunctionOp function) {
  ByPlace<Op> ops;
  if (function) function.walk([&](Op op) { ops[op.getLoc()].push_back(op); });
  return ops;
}

/// Visits each op of `function` that has a counterpart in `grown`.
template <class Op>
void forEachTwin(FunctionOp function, FunctionOp grown, function_ref<void(Op, Op)> visit) {
  ByPlace<Op> larger = opsByPlace<Op>(grown);
  for (const auto& [place, ops] : opsByPlace<Op>(function)) {
    if (larger[place].size() != ops.size()) continue;
    for (const auto [op, twin] : llvm::zip(ops, larger[place])) visit(op, twin);
  }
}

void markGrowingDims(FunctionOp function, FunctionOp grown) {
  forEachTwin<ReshapeOp>(function, grown, [](ReshapeOp op, ReshapeOp twin) {
    SmallVector<Attribute> names;
    for (const Dimension dim : dimsOf(op)) {
      if (!covers(dimsOf(twin), dim)) names.push_back(dim.name);
    }
    if (!names.empty())
      op->setDiscardableAttr(kGrowingDims, ArrayAttr::get(op.getContext(), names));
  });
}

/// `grown` has `multiple` times the `batch` rows of `function`.
template <class Op>
void markEntriesPerRow(FunctionOp function, FunctionOp grown, int64_t batch, int64_t multiple) {
  mlir::Builder b(function);
  forEachTwin<Op>(function, grown, [&](Op op, Op twin) {
    NamedAttrList entries;
    for (const Dimension dim : without(dimsOf(op->getOperand(0)), dimsOf(op))) {
      const Dimension* larger = lookUp(dimsOf(twin->getOperand(0)), dim.name);
      if (larger == nullptr || larger->size == dim.size) continue;
      const bool isProportional = dim.size % batch == 0 && larger->size == dim.size * multiple;
      entries.set(dim.name, b.getI64IntegerAttr(isProportional ? dim.size / batch : 0));
    }
    if (!entries.empty()) op->setDiscardableAttr(kEntriesPerRow, b.getDictionaryAttr(entries));
  });
}

/// With no other batch to compare with, a divisor that is a multiple of the batch may be its size.
void markPossibleSizes(FunctionOp function, int64_t batch) {
  function.walk([&](ConstantOp op) {
    if (!op->hasOneUse() || !typeOf(op).isFloat()) return;
    OpOperand& use = *op->use_begin();
    const bool divides = isa<DivOp>(use.getOwner()) && use.getOperandNumber() == 1;
    if (!divides && !isa<MulOp>(use.getOwner())) return;
    const double number = std::abs(op.getValue().convertToDouble());
    const double batches = (divides ? number : 1 / number) / static_cast<double>(batch);
    if (batch > 1 && batches > 0.5 &&
        std::abs(batches - std::round(batches)) < kRounding * batches) {
      op->setDiscardableAttr(kMayBeBatchSize, UnitAttr::get(op.getContext()));
    }
  });
}

/// A constant as a function of the number of rows.
using Law = std::function<Expr(Expr rows)>;

/// Some power of the constant is a parabola, as for `n * (n - 1)` and `1 / sqrt(n)`.
Law fitPower(ArrayRef<double> values, double batch, int exponent) {
  const auto y = llvm::map_to_vector(values, [&](double x) { return std::pow(x, exponent); });
  const double noise = kRounding * (std::abs(y[0]) + std::abs(y[3]));
  auto unlessNoise = [&](double x) { return std::abs(x) <= noise ? 0 : x; };
  if (!std::isfinite(noise) || unlessNoise(y[3] - 3 * y[2] + 3 * y[1] - y[0]) != 0) return nullptr;
  const double square = unlessNoise((y[2] - 2 * y[1] + y[0]) / 2);
  const double linear = unlessNoise(y[1] - y[0] - 3 * square);
  const double constant = unlessNoise(y[0] - linear - square), sign = values[3] < 0 ? -1 : 1;
  return [=](Expr n) {
    Expr x = n * (linear / batch) + constant;
    if (square != 0) x = x + n * n * (square / batch / batch);
    if (exponent % 2 == 0) x = named::apply<SqrtOp>(x) * sign;
    return exponent < 0 ? x.literal(1) / x : x;
  };
}

/// The constant is a ratio of two lines, as `n / (n - 1)` is.
Law fitRatio(ArrayRef<double> y, double batch) {
  // As y(k) = limit + scale / (k + shift), whose steps shrink by (k + 2 + shift) / (k + shift).
  const double shift = 2 / ((y[1] - y[0]) / (y[2] - y[1]) - 1) - 1;
  const double scale = (y[0] - y[1]) * (1 + shift) * (2 + shift);
  const double limit = y[0] - scale / (1 + shift);
  if (!(std::abs(limit + scale / (4 + shift) - y[3]) <= kRounding * std::abs(y[3]))) return nullptr;
  return
      [=](Expr n) { return (n * limit + (limit * shift + scale) * batch) / (n + shift * batch); };
}

/// `values` are for one, two, three and four times `batch` rows.
Law fitLaw(ArrayRef<double> values, double batch) {
  if (values.size() < kSizes) return nullptr;
  for (const int exponent : {1, -1, 2, -2}) {
    if (Law law = fitPower(values, batch, exponent)) return law;
  }
  return fitRatio(values, batch);
}

Expr formulaOf(named::Builder& b, const Law& law, Type element) {
  // Integers are positions and counts within one batch.
  const bool isInteger = element.isInteger();
  const Expr x =
      law(convert(exampleCount(b, isInteger ? kBatchExamples : kBatchSize), b.getF32Type()));
  return isInteger ? convert(x * (1 + kRounding), element) : x;
}

}  // namespace

void abstractBatchSize(FunctionOp function, function_ref<FunctionOp(int64_t)> record) {
  std::map<int64_t, ByPlace<ConstantOp>> larger;
  auto constantsAt = [&](int64_t multiple, Location place) {
    const auto [entry, isNew] = larger.try_emplace(multiple);
    if (isNew) entry->second = opsByPlace<ConstantOp>(record(multiple));
    return ArrayRef(entry->second[place]);
  };
  const int64_t batch = numElements(exampleDims(function));
  // A model may treat the smallest batches apart, as in `std::max(batch.size - 1, 1)`.
  const int64_t first = batch < kSizes ? kSizes : 1;
  const FunctionOp grown = record(2 * first);
  if (!grown) return markPossibleSizes(function, batch);
  if (batch == 1) markGrowingDims(function, grown);
  markEntriesPerRow<ReduceOp>(function, grown, batch, 2 * first);
  markEntriesPerRow<EinsumOp>(function, grown, batch, 2 * first);
  markEntriesPerRow<LogSumExpOp>(function, grown, batch, 2 * first);
  if (first == 1) larger[1] = opsByPlace<ConstantOp>(function);
  for (const auto& [place, constants] : opsByPlace<ConstantOp>(function)) {
    for (auto [i, entry] : llvm::enumerate(constants)) {
      ConstantOp op = entry;
      const ArrayRef<ConstantOp> doubled = constantsAt(2 * first, place);
      if (doubled.size() != constants.size() ||
          ConstantOp(doubled[i]).getValueAttr() == op.getValueAttr()) {
        continue;
      }
      SmallVector<double> values;
      for (int64_t k = 1; k <= kSizes; ++k) {
        const ArrayRef<ConstantOp> others = constantsAt(k * first, place);
        if (others.size() != constants.size()) break;
        values.push_back(ConstantOp(others[i]).getValue().convertToDouble());
      }
      named::Builder b(op);
      b.setInsertionPointAfter(op);
      const Law law = fitLaw(values, static_cast<double>(first * batch));
      const Value general = law ? formulaOf(b, law, elementOf(op)).value
                                : StatisticOp::create(b, op.getType(), Total::none, op);
      op.getResult().replaceAllUsesExcept(general, general.getDefiningOp());
    }
  }
}

}  // namespace meshc
