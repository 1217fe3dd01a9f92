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
ByPlace<Op> opsByPlace(ProgramOp program) {
  ByPlace<Op> ops;
  if (program) program.walk([&](Op op) { ops[op.getLoc()].push_back(op); });
  return ops;
}

void markGrowingDims(ProgramOp program, ProgramOp doubled) {
  ByPlace<ReshapeOp> larger = opsByPlace<ReshapeOp>(doubled);
  for (const auto& [place, reshapes] : opsByPlace<ReshapeOp>(program)) {
    if (larger[place].size() != reshapes.size()) continue;
    for (const auto [op, other] : llvm::zip(reshapes, larger[place])) {
      SmallVector<Attribute> names;
      for (const Dimension dim : dimsOf(op->getResult(0))) {
        if (!covers(dimsOf(other), dim)) names.push_back(dim.name);
      }
      if (!names.empty())
        op->setDiscardableAttr(kGrowingDims, ArrayAttr::get(op->getContext(), names));
    }
  }
}

/// The constant to the power `exponent` is a polynomial in the number of rows.
struct Law {
  int exponent;
  bool isNegative;
  /// From the constant term up.
  std::array<double, 3> coefficients;
};

/// `values` are for one, two, three and four times `batch` rows.
std::optional<Law> fitLaw(ArrayRef<double> values, double batch) {
  if (values.size() < kSizes) return std::nullopt;
  for (const int exponent : {1, -1, 2, -2}) {
    const auto y = llvm::map_to_vector(values, [&](double x) { return std::pow(x, exponent); });
    const double noise = kRounding * (std::abs(y[0]) + std::abs(y[3]));
    auto unlessNoise = [&](double x) { return std::abs(x) <= noise ? 0 : x; };
    if (!std::isfinite(noise) || unlessNoise(y[3] - 3 * y[2] + 3 * y[1] - y[0]) != 0) continue;
    const double square = unlessNoise((y[2] - 2 * y[1] + y[0]) / 2);
    const double linear = unlessNoise(y[1] - y[0] - 3 * square);
    return Law{exponent,
               values.back() < 0,
               {unlessNoise(y[0] - linear - square), linear / batch, square / batch / batch}};
  }
  return std::nullopt;
}

Expr formulaOf(named::Builder& b, const Law& law, Type element) {
  // Integers are positions and counts within one batch.
  const bool isInteger = element.isInteger();
  const Expr n = convert(exampleCount(b, isInteger ? kBatchExamples : kBatchSize), b.getF32Type());
  const auto [constant, linear, square] = law.coefficients;
  Expr x = (n * square + linear) * n + constant;
  if (law.exponent % 2 == 0) x = named::apply<SqrtOp>(x) * (law.isNegative ? -1 : 1);
  if (law.exponent < 0) x = x.literal(1) / x;
  return isInteger ? convert(x * (1 + kRounding), element) : x;
}

}  // namespace

void abstractBatchSize(ProgramOp program, function_ref<ProgramOp(int64_t)> record) {
  std::map<int64_t, ByPlace<ConstantOp>> larger;
  auto constantsAt = [&](int64_t multiple, Location place) {
    const auto [entry, isNew] = larger.try_emplace(multiple);
    if (isNew) entry->second = opsByPlace<ConstantOp>(record(multiple));
    return ArrayRef(entry->second[place]);
  };
  const auto batch = static_cast<double>(numElements(exampleDims(program)));
  if (batch == 1) markGrowingDims(program, record(2));
  for (const auto& [place, constants] : opsByPlace<ConstantOp>(program)) {
    for (auto [i, entry] : llvm::enumerate(constants)) {
      ConstantOp op = entry;
      SmallVector<double> values{op.getValue().convertToDouble()};
      for (int64_t multiple = 2; multiple <= kSizes; ++multiple) {
        const ArrayRef<ConstantOp> others = constantsAt(multiple, place);
        if (others.size() != constants.size()) break;
        ConstantOp other = others[i];
        if (multiple == 2 && other.getValueAttr() == op.getValueAttr()) break;
        values.push_back(other.getValue().convertToDouble());
      }
      if (values.size() == 1) continue;
      named::Builder b(op);
      b.setInsertionPointAfter(op);
      const std::optional<Law> law = fitLaw(values, batch);
      const Value general = law ? formulaOf(b, *law, elementOf(op)).value
                                : StatisticOp::create(b, op.getType(), Total::none, op);
      op.getResult().replaceAllUsesExcept(general, general.getDefiningOp());
    }
  }
}

}  // namespace meshc
