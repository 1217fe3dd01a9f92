#include "passes/schedule/occupancy.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "llvm/ADT/SetVector.h"

namespace meshc {

Occupancy::Occupancy(int64_t steps)
    : leaves(std::bit_ceil(static_cast<size_t>(steps))), nodes(2 * leaves) {}

int64_t Occupancy::takeLowest(int64_t bytes, int64_t first, int64_t last) {
  llvm::SmallVector<size_t> pieces;
  for (size_t low = leaves + first, high = leaves + last + 1; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1) pieces.push_back(low++);
    if (high % 2 == 1) pieces.push_back(--high);
  }
  llvm::SmallSetVector<size_t, 32> above;
  for (size_t node : pieces) {
    while (node > 1 && above.insert(node /= 2)) {
    }
  }

  llvm::SmallVector<const Runs*> taken;
  for (const size_t node : pieces) taken.push_back(&nodes[node].atSomeStep);
  for (const size_t node : above) taken.push_back(&nodes[node].throughout);
  llvm::erase_if(taken, [](const Runs* runs) { return runs->empty(); });
  int64_t offset = 0;
  for (bool moved = true; std::exchange(moved, false);) {
    for (const Runs* runs : taken) {
      const auto beyond = runs->lower_bound(offset + bytes);
      if (beyond == runs->begin() || std::prev(beyond)->second <= offset) continue;
      offset = std::prev(beyond)->second;
      moved = true;
    }
  }

  for (const size_t node : pieces) {
    add(nodes[node].throughout, offset, offset + bytes);
    add(nodes[node].atSomeStep, offset, offset + bytes);
  }
  for (const size_t node : above) add(nodes[node].atSomeStep, offset, offset + bytes);
  return offset;
}

void Occupancy::add(Runs& runs, int64_t begin, int64_t end) {
  auto run = runs.upper_bound(begin);
  if (run != runs.begin() && std::prev(run)->second >= begin) {
    --run;
  } else {
    run = runs.emplace_hint(run, begin, end);
  }
  run->second = std::max(run->second, end);
  for (auto next = std::next(run); next != runs.end() && next->first <= end;) {
    run->second = std::max(run->second, next->second);
    next = runs.erase(next);
  }
}

}  // namespace meshc
