#include "passes/generate/pointers.h"

#include "ir/named/strides.h"
#include "passes/generate/text.h"
#include "passes/schedule/arena.h"
#include "passes/schedule/loop_indices.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {

namespace {

std::string printAffine(AffineExpr expr, ArrayRef<std::string> indices) {
  if (const auto index = dyn_cast<AffineDimExpr>(expr)) return indices[index.getPosition()];
  if (const auto constant = dyn_cast<AffineConstantExpr>(expr))
    return std::to_string(constant.getValue());
  const auto binary = cast<AffineBinaryOpExpr>(expr);
  const std::string left = printAffine(binary.getLHS(), indices),
                    right = printAffine(binary.getRHS(), indices);
  if (expr.getKind() == AffineExprKind::Add) return left + " + " + right;
  return (binary.getLHS().getKind() == AffineExprKind::Add ? "(" + left + ")" : left) +
         (expr.getKind() == AffineExprKind::Mul ? " * " : " % ") + right;
}

std::string pointerTo(Value value, AffineExpr place) {
  const Type element = elementOf(value);
  return formatv("device.at<{0}>({1})", element.isInteger(1) ? "uint8_t" : typeName(element),
                 printAffine(place, indexNames(value.getParentBlock())));
}

}  // namespace

std::string pointer(Value value) {
  const Value root = rootOf(value);
  if (auto scalar = root.getDefiningOp<ScalarOp>()) {
    return formatv("&device.scalars()->{0}", scalar.getName());
  }
  if (auto coordinate = root.getDefiningOp<spmd::CoordinateOp>()) {
    return formatv("&device.scalars()->coordinate[{0}]", coordinate.getAxis());
  }
  return pointerTo(value, placeOf(value));
}

std::string pointerAhead(Value value, ScanOp scan, int64_t turns) {
  return pointerTo(value, placeOf(value).replace(indexOf(scan), indexOf(scan) + turns));
}

std::string pointers(ValueRange values) { return commaSeparated(values, pointer); }

std::string runtimeType(NamedType tensor) {
  std::string type;
  llvm::raw_string_ostream(type) << tensor.getElementType();
  return "Type::" + (type == "i1" ? "u8" : type);
}

}  // namespace meshc
