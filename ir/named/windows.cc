#include "ir/named/windows.h"

using namespace mlir;

namespace meshc::named {

int64_t WindowAttr::getSpan() const { return ((getSize() - 1) * getDilation()) + 1; }

WindowAttr WindowAttr::within(int64_t firstInput, int64_t firstOutput, int64_t firstTap,
                              int64_t taps) const {
  const int64_t skipped = (firstOutput * getStride()) + (firstTap * getDilation());
  return get(getContext(), getDim(), getTaps(), taps, getStride(), getDilation(),
             getPadding() + firstInput - skipped);
}

ArrayAttr listOf(ArrayRef<WindowAttr> windows) {
  return ArrayAttr::get(windows[0].getContext(), llvm::to_vector_of<Attribute>(windows));
}

Dims spaceOf(Value x, ArrayRef<WindowAttr> windows) {
  return llvm::map_to_vector<4>(
      windows, [&](WindowAttr window) { return *lookUp(dimsOf(x), window.getDim()); });
}

int64_t countTaps(ArrayRef<WindowAttr> windows) {
  return llvm::product_of(llvm::map_range(windows, std::mem_fn(&WindowAttr::getSize)));
}

ShardingRule windowRule(ArrayRef<WindowAttr> windows, Value input, Value output, bool transposed) {
  ShardingRule rule{.factors = Dims(dimsOf(output))};
  const Dims read = spaceOf(transposed ? output : input, windows),
             written = spaceOf(transposed ? input : output, windows);
  for (const auto& [window, from, to] : llvm::zip(windows, read, written))
    rule.add({from, to, window.getStride(), window.getSpan(), window.getPadding(), transposed});
  return rule;
}

LogicalResult verifyWindows(Operation* op, ArrayRef<WindowAttr> windows, Value input,
                            Value output) {
  DenseSet<StringAttr> names;
  const bool areSound = llvm::all_of(windows, [&](WindowAttr window) {
    return has(dimsOf(input), window.getDim()) && has(dimsOf(output), window.getDim()) &&
           names.insert(window.getDim()).second &&
           std::min({window.getSize(), window.getStride(), window.getDilation()}) >= 1;
  });
  if (areSound && !windows.empty() && windows.size() <= kMostWindows) return success();
  return op->emitOpError("needs one to three windows, each along its own dimension of both sides");
}

Fields fieldsOf(ArrayRef<WindowAttr> windows, int64_t batch, Value input, Value output) {
  // The kernels always take three.
  auto each = [&](int64_t absent, auto read) {
    SmallVector<int64_t> values(kMostWindows - windows.size(), absent);
    for (const WindowAttr window : windows) values.push_back(std::invoke(read, window));
    return values;
  };
  auto sizeIn = [](Value x) {
    return [x](WindowAttr window) { return sizeAlong(x, window.getDim()); };
  };
  return {{"batch", batch},
          {"inputs", each(1, sizeIn(input))},
          {"outputs", each(1, sizeIn(output))},
          {"taps", each(1, &WindowAttr::getSize)},
          {"stride", each(1, &WindowAttr::getStride)},
          {"dilation", each(1, &WindowAttr::getDilation)},
          {"padding", each(0, &WindowAttr::getPadding)}};
}

}  // namespace meshc::named
