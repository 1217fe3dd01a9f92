#include "passes/generate/cuda_expressions.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "passes/generate/text.h"

using namespace mlir;
using llvm::formatv;

namespace meshc {
namespace {

/// A product is spelled so that nvcc cannot fuse it into an addition. Otherwise a value that two
/// kernels compute could differ between them, and `x == max(x)` could hold nowhere.
const llvm::StringMap<const char*>& expressionForms() {
  static const llvm::StringMap<const char*> forms{
      {"arith.addf", "{0} + {1}"},           {"arith.addi", "{0} + {1}"},
      {"arith.subf", "{0} - {1}"},           {"arith.subi", "{0} - {1}"},
      {"arith.mulf", "__fmul_rn({0}, {1})"}, {"arith.muli", "{0} * {1}"},
      {"arith.divf", "{0} / {1}"},           {"arith.divsi", "{0} / {1}"},
      {"arith.andi", "{0} & {1}"},           {"arith.ori", "{0} | {1}"},
      {"arith.xori", "{0} ^ {1}"},           {"arith.negf", "-({0})"},
      {"arith.maximumf", "Max()({0}, {1})"}, {"arith.maxsi", "Max()({0}, {1})"},
      {"arith.minimumf", "Min()({0}, {1})"}, {"arith.minsi", "Min()({0}, {1})"},
      {"arith.select", "{0} ? {1} : {2}"},   {"math.absf", "fabsf({0})"},
      {"arith.extf", "widen({0})"},          {"math.powf", "powf({0}, {1})"}};
  return forms;
}

StringRef comparisonOperator(StringRef predicate) {
  return llvm::StringSwitch<StringRef>(predicate.take_back(2))
      .Case("eq", "==")
      .Case("ne", "!=")
      .Case("lt", "<")
      .Case("le", "<=")
      .Case("gt", ">")
      .Default(">=");
}

}  // namespace

StringRef cudaType(Type type) { return type.isIndex() ? "Index" : typeName(type); }

std::string cudaLiteral(Attribute value) {
  if (auto number = dyn_cast<FloatAttr>(value))
    return floatLiteral(number.getValue().convertToFloat());
  if (auto truth = dyn_cast<BoolAttr>(value)) return truth.getValue() ? "true" : "false";
  const int64_t number = cast<IntegerAttr>(value).getInt();
  return number == INT32_MIN ? "INT32_MIN" : std::to_string(number);
}

std::string cudaExpression(Operation* op, SmallVector<std::string> x) {
  x.resize(3);
  if (const char* form = expressionForms().lookup(op->getName().getStringRef())) {
    return formatv(false, form, x[0], x[1], x[2]);
  }
  const StringRef type = cudaType(op->getResult(0).getType());
  return TypeSwitch<Operation*, std::string>(op)
      .Case([&](loop::RandomOp random) {
        return formatv("random_uniform(random_stream({0}, {1}), {2})", x[0], random.getId(), x[1])
            .str();
      })
      .Case<arith::CmpFOp, arith::CmpIOp>([&](auto compare) {
        const StringRef sign = comparisonOperator(stringifyEnum(compare.getPredicate()));
        return formatv("{0} {1} {2}", x[0], sign, x[1]).str();
      })
      .Case([&](arith::TruncFOp) { return formatv("narrow<{0}>({1})", type, x[0]).str(); })
      .Case([&](CastOpInterface) { return formatv("static_cast<{0}>({1})", type, x[0]).str(); })
      // The rest are functions of `math`, which CUDA names as C does.
      .Default([&](Operation*) {
        return formatv("{0}f({1})", op->getName().stripDialect(), x[0]).str();
      });
}

}  // namespace meshc
