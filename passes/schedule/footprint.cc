#include "passes/schedule/footprint.h"

#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Index;

namespace meshc {

PerIndex positionsOf(Operation* loop) {
  PerIndex positions{};
  if (auto scan = dyn_cast<ScanOp>(loop)) {
    positions[static_cast<size_t>(Index::layer)] = scan.getDimension().size;
    positions[static_cast<size_t>(Index::parity)] = 2;
    return positions;
  }
  auto task = cast<spmd::TaskOp>(loop);
  for (const auto [i, tensor] : llvm::enumerate(task.getTensors())) {
    if (task.getIndex(i) == Index::none) continue;
    int64_t& count = positions[static_cast<size_t>(task.getIndex(i))];
    count = std::min(count == 0 ? INT64_MAX : count, dimsOf(tensor).front().size);
  }
  return positions;
}

Footprint Footprint::of(Value value) {
  const Place place = placeOf(value);
  Footprint footprint{place[0], place[0] + typeOf(value).getBytes()};
  std::ranges::copy(llvm::drop_begin(place), footprint.strides.begin() + 1);
  return footprint;
}

Footprint Footprint::part(Index index, int64_t bytes) const {
  Footprint result{begin, begin + bytes, strides};
  if (index != Index::none) result.stride(index) += bytes;
  return result;
}

Footprint Footprint::at(Index index, int64_t position) const {
  Footprint result = *this;
  const int64_t distance = std::exchange(result.stride(index), 0) * position;
  result.begin += distance;
  result.end += distance;
  return result;
}

Footprint Footprint::across(const PerIndex& positions) const {
  Footprint result = *this;
  for (auto [stride, count] : llvm::zip(result.strides, positions)) {
    if (count == 0) continue;
    const int64_t distance = std::exchange(stride, 0) * (count - 1);
    (distance < 0 ? result.begin : result.end) += distance;
  }
  return result;
}

}  // namespace meshc
