#include "passes/generate/pointers.h"

#include "ir/spmd/pipeline.h"
#include "passes/common/strides.h"
#include "passes/generate/text.h"
#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {

std::string pointerAt(Value value, StringRef layer) {
  const Value root = rootOf(value);
  if (auto scalar = root.getDefiningOp<ScalarOp>()) {
    return formatv("&device.scalars()->{0}", scalar.getName());
  }
  if (auto coordinate = root.getDefiningOp<spmd::CoordinateOp>()) {
    return formatv("&device.scalars()->coordinate[{0}]", coordinate.getAxis());
  }
  const Place place = placeOf(value);
  std::string offset = std::to_string(place[0]);
  for (const auto [i, stride] : llvm::drop_begin(llvm::enumerate(place))) {
    if (stride == 0) continue;
    const auto index = static_cast<spmd::Index>(i);
    std::string name = (index == spmd::Index::layer ? layer : stringifyIndex(index)).str();
    if (index == spmd::Index::parity) name = formatv("{0} % 2", layer);
    offset += formatv(" + {0} * {1}", name, stride);
  }
  const Type element = elementOf(value);
  return formatv("device.at<{0}>({1})", element.isInteger(1) ? "uint8_t" : typeName(element),
                 offset);
}

std::string pointers(ValueRange values) { return commaSeparated(values, pointer); }

std::string runtimeType(Value value) {
  std::string type;
  llvm::raw_string_ostream(type) << elementOf(value);
  return "Type::" + (type == "i1" ? "u8" : type);
}

}  // namespace meshc
