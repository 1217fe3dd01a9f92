#include "runtime/base/tensors/slice.h"

#include <gtest/gtest.h>

#include <vector>

namespace meshc::runtime {
namespace {

const Mesh kGrid{{"x", 2}, {"y", 3}};
constexpr int64_t kPadding = -1;

/// The whole tensor's index of each element that `rank` holds, found by dealing out the entries.
std::vector<int64_t> dealt(const Shape& shape, int rank) {
  std::vector<int64_t> held{0};
  for (const Dimension& dimension : shape) {
    const int64_t ways = group_size(kGrid, dimension.axes);
    const int64_t share = dimension.local_size / dimension.rounds;
    std::vector<int64_t> next;
    for (const int64_t outer : held) {
      for (int64_t entry = 0; entry < ways * dimension.local_size; ++entry) {
        if (entry / share % ways != group_index(kGrid, dimension.axes, rank)) continue;
        const bool is_padding = outer == kPadding || entry >= dimension.size;
        next.push_back(is_padding ? kPadding : outer * dimension.size + entry);
      }
    }
    held = next;
  }
  return held;
}

std::vector<int64_t> visited(const Shape& shape, int item_rank, int rank, int64_t chunk) {
  const Slice slice(shape, item_rank, kGrid, rank);
  const int64_t item_elements = whole_elements(std::span(shape).subspan(item_rank));
  std::vector<int64_t> held(slice.elements(), kPadding);
  for (int64_t begin = 0; begin < slice.elements(); begin += chunk) {
    slice.for_each_run(begin, std::min(begin + chunk, slice.elements()),
                       [&](const runtime::Run& run) {
                         EXPECT_LE(run.first + run.count, item_elements);
                         for (int64_t i = 0; i < run.count; ++i) {
                           held[run.local + i] = run.item * item_elements + run.first + i;
                         }
                       });
  }
  return held;
}

TEST(Slice, HoldsWhatIsDealtInRounds) {
  const std::vector<Shape> shapes{
      {{"a", 12, 6, {0}, 3}, {"b", 5, 5, {}}},
      {{"a", 3, 3, {}}, {"b", 12, 4, {1}, 2}},
      {{"a", 8, 4, {0}, 2}, {"b", 2, 2, {}}, {"c", 17, 6, {1}, 3}},
      {{"a", 21, 4, {1, 0}, 2}, {"b", 6, 6, {}, 3}},
      {{"a", 3, 3, {}}, {"b", 2, 2, {0}, 2}},
      {{"a", 5, 6, {}, 2}, {"b", 7, 3, {1}}},
  };
  for (int index = 0; const Shape& shape : shapes) {
    SCOPED_TRACE(index++);
    for (int rank = 0; rank < device_count(kGrid); ++rank) {
      for (const int item_rank : {0, 1, 2}) {
        EXPECT_EQ(visited(shape, item_rank, rank, 5), dealt(shape, rank)) << "rank " << rank;
        EXPECT_EQ(visited(shape, item_rank, rank, 999), dealt(shape, rank)) << "rank " << rank;
      }
    }
  }
}

}  // namespace
}  // namespace meshc::runtime
