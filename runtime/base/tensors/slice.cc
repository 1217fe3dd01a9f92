#include "runtime/base/tensors/slice.h"

#include <numeric>
#include <ranges>

namespace meshc::runtime {

int64_t whole_elements(std::span<const Dimension> dimensions) {
  int64_t elements = 1;
  for (const Dimension& dimension : dimensions) elements *= dimension.size;
  return elements;
}

Slice::Slice(const Shape& shape, int item_rank, const Mesh& mesh, int rank)
    : extents_{{.size = 1, .local_size = 1, .begin = 0, .share = 1, .period = 1}},
      item_elements_(whole_elements(std::span(shape).subspan(item_rank))) {
  Axes unused_axes(mesh.size());
  std::iota(unused_axes.begin(), unused_axes.end(), 0);
  for (const auto& [name, size, local_size, axes, rounds] : shape) {
    const int64_t ways = group_size(mesh, axes),
                  share = ways == 1 ? local_size : local_size / rounds;
    const int64_t begin = group_index(mesh, axes, rank) * share;
    if (begin == 0 && share == size && local_size == size) {
      Extent& outer = extents_.back();
      outer = {outer.size * size, outer.local_size * size, outer.begin * size, outer.share * size,
               outer.period * size};
    } else {
      extents_.push_back({size, local_size, begin, share, ways * share});
    }
    elements_ *= local_size;
    for (const int axis : axes) std::erase(unused_axes, axis);
  }
  replicas_ = group_size(mesh, unused_axes);
  replica_ = group_index(mesh, unused_axes, rank);
}

Slice::Stretch Slice::stretch_at(int64_t local) const {
  const Extent& inner = extents_.back();
  const int64_t column = local % inner.local_size;
  const int64_t rest_of_line = inner.share - column % inner.share;
  int64_t whole = 0;
  int64_t stride = 1;
  for (const Extent& extent : std::views::reverse(extents_)) {
    const int64_t index = extent.index_of(local % extent.local_size);
    if (index >= extent.size) return {.is_padding = true, .whole = 0, .count = rest_of_line};
    whole += index * stride;
    stride *= extent.size;
    local /= extent.local_size;
  }
  const int64_t before_padding = inner.size - inner.index_of(column);
  const int64_t rest_of_item = item_elements_ - whole % item_elements_;
  return {.is_padding = false,
          .whole = whole,
          .count = std::min({rest_of_line, before_padding, rest_of_item})};
}

}  // namespace meshc::runtime
