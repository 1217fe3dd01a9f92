#include "kernels/cpu/winograd.h"

#include "kernels/cpu/phase_rows.h"

namespace meshc::kernels::cpu {
namespace {

constexpr int64_t kPlanes = 16;
/// With fewer, the transforms take more time than they save.
constexpr int64_t kFewestChannels = 16, kFewestTiles = 24;
/// What `Planes` may add to each of its matrices.
constexpr int64_t kPlaneSlack = 2 * kLineFloats;

Phase tiles_of(Phase phase) {
  for (PhaseAxis* axis : {&phase.height, &phase.width}) {
    axis->written.count = parts_of(axis->written.count, 2);
    axis->stride = 2;
  }
  return phase;
}

}  // namespace

bool suits_winograd(const Convolution& shape, const Phase& phase) {
  const auto suits = [](const PhaseAxis& axis) {
    return axis.taps.count == 3 && axis.stride == 1 && axis.dilation == 1 && axis.written.count > 1;
  };
  return shape.operands == Precision::f32 && shape.groups == 1 && suits(phase.height) &&
         suits(phase.width) && std::min(shape.read, shape.written) >= kFewestChannels &&
         tiles_of(phase).rows() >= kFewestTiles;
}

/// An odd number of cache lines apart, the planes do not compete for the same sets of the cache.
Winograd::Planes::Planes(std::span<float>& room, int64_t rows, int64_t columns)
    : data(room.data()),
      columns(columns),
      stride((parts_of(rows * columns, kLineFloats) | 1) * kLineFloats) {
  room = room.subspan(kPlanes * stride);
}

template <class Float>
Square<Float, 4> Winograd::Planes::at(int64_t row, int64_t column) const {
  Square<Float, 4> square;
  for (int64_t i = 0; i < kPlanes; ++i) square[i] = data + (i * stride) + (row * columns) + column;
  return square;
}

Winograd::Winograd(BlockedProducts& products, const Convolution& shape, const Phase& phase,
                   std::span<float> room)
    : products_(products),
      kernels_(window_kernels_for(products.instructions())),
      phase_(phase),
      tiles_(tiles_of(phase)),
      read_(shape.read),
      written_(shape.written),
      zeros_(room.data()) {
  const int64_t depth = phase.depth.taps.count * read_,
                zeros = round_up(std::max(read_, written_), kLineFloats);
  std::ranges::fill(room.first(zeros), 0);
  room = room.subspan(zeros);
  filter_ = Planes(room, depth, written_);
  const int64_t most = ((std::ssize(room) / kPlanes) - (2 * kPlaneSlack)) / (depth + written_);
  chunk_ = even_chunk(tiles_.rows(), most);
  inputs_ = Planes(room, chunk_, depth);
  outputs_ = Planes(room, chunk_, written_);
}

template <class Float, class Visit>
void Winograd::for_each_filter_row(Float* filter, Visit visit) const {
  parallel_for(inputs_.columns, kPlanes * written_ / 4, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Square<Float, 3> taps;
      for (int64_t i = 0; i < 9; ++i) {
        const int64_t tap = phase_.number_of({row / read_, i / 3, i % 3});
        taps[i] = filter + (((tap * read_) + (row % read_)) * written_);
      }
      visit(row, taps);
    }
  });
}

void Winograd::transform_inputs(const float* from, int64_t first, int64_t count) const {
  for_each_row(tiles_, first, count, 4 * inputs_.columns, [&](int64_t i, const PhaseRow& tile) {
    for (int64_t z = 0; z < tiles_.depth.taps.count; ++z) {
      Square<const float, 4> square;
      for (int64_t j = 0; j < kPlanes; ++j) {
        const int64_t position = tiles_.read(tile, {z, j / 4, j % 4});
        square[j] = position < 0 ? zeros_ : from + (position * read_);
      }
      kernels_.from_input(square, inputs_.at(i, z * read_), read_);
    }
  });
}

template <class Float, class Spare>
Square<Float, 2> Winograd::outputs_of(const PhaseRow& tile, Float* output, Spare spare) const {
  Square<Float, 2> square;
  for (int64_t i = 0; i < 4; ++i) {
    const WindowIndex at{tile.at.depth, (2 * tile.at.height) + (i / 2),
                         (2 * tile.at.width) + (i % 2)};
    const bool is_inside =
        at.height < phase_.height.written.count && at.width < phase_.width.written.count;
    square[i] = is_inside ? output + (phase_.written({tile.image, at}) * written_) : spare(i);
  }
  return square;
}

void Winograd::convolve(const float* from, const float* filter, float* to) {
  for_each_filter_row(filter, [&](int64_t row, const Square<const float, 3>& taps) {
    kernels_.from_filter(taps, filter_.at(row), written_);
  });
  for (int64_t first = 0; first < tiles_.rows(); first += chunk_) {
    const int64_t count = std::min(chunk_, tiles_.rows() - first);
    transform_inputs(from, first, count);
    products_.multiply({.batch = kPlanes,
                        .m = count,
                        .n = written_,
                        .k = inputs_.columns,
                        .a = inputs_.strides(),
                        .b = filter_.strides(),
                        .c = outputs_.strides()},
                       inputs_.data, filter_.data, outputs_.data, nullptr);
    for_each_row(tiles_, first, count, 4 * written_, [&](int64_t i, const PhaseRow& tile) {
      const auto in_place = [&](int64_t entry) { return outputs_.at(i)[entry]; };
      kernels_.to_output(outputs_.at<const float>(i), outputs_of(tile, to, in_place), written_);
    });
  }
}

void Winograd::correlate(const float* input, const float* output, float* filter) {
  for (int64_t first = 0; first < tiles_.rows(); first += chunk_) {
    const int64_t count = std::min(chunk_, tiles_.rows() - first);
    transform_inputs(input, first, count);
    for_each_row(tiles_, first, count, 4 * written_, [&](int64_t i, const PhaseRow& tile) {
      kernels_.from_output(outputs_of(tile, output, [&](int64_t) { return zeros_; }),
                           outputs_.at(i), written_);
    });
    products_.multiply({.batch = kPlanes,
                        .m = inputs_.columns,
                        .n = written_,
                        .k = count,
                        .a = {inputs_.stride, 1, inputs_.columns},
                        .b = outputs_.strides(),
                        .c = filter_.strides(),
                        .adds = first > 0},
                       inputs_.data, outputs_.data, filter_.data, nullptr);
  }
  for_each_filter_row(filter, [&](int64_t row, const Square<float, 3>& taps) {
    kernels_.to_filter(filter_.at<const float>(row), taps, written_);
  });
}

}  // namespace meshc::kernels::cpu
