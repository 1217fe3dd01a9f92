// A transposed convolution with a stride is several plain ones. Each of those phases writes every
// stride-th position, from the taps that reach it, and so multiplies no zeros in between.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "kernels/host_device.h"
#include "kernels/windows.h"

namespace meshc::kernels {

/// `count` of `size` indices, from `first` on in steps of `step`.
struct Progression {
  int64_t size, count, first, step;

  MESHC_HOST_DEVICE int64_t operator[](int64_t i) const { return first + (i * step); }
};

/// To write `written[q]`, it reads origin + q * stride + j * dilation with `taps[j]`, if that is
/// one of `size` positions.
struct PhaseAxis {
  Progression written, taps;
  int64_t size, origin, stride, dilation;

  MESHC_HOST_DEVICE int64_t read(int64_t q, int64_t j) const {
    return origin + (q * stride) + (j * dilation);
  }
  MESHC_HOST_DEVICE bool holds(int64_t position) const { return position >= 0 && position < size; }
};

struct WindowIndex {
  int64_t depth, height, width;
};

/// One position that a phase writes.
struct PhaseRow {
  int64_t image;
  WindowIndex at;
};

/// Positions count through all images.
struct Phase {
  int64_t batch;
  PhaseAxis depth, height, width;

  MESHC_HOST_DEVICE int64_t rows() const {
    return batch * depth.written.count * height.written.count * width.written.count;
  }
  MESHC_HOST_DEVICE int64_t taps() const {
    return depth.taps.count * height.taps.count * width.taps.count;
  }
  /// Whether row r is position r.
  bool writes_all() const {
    return rows() == batch * depth.written.size * height.written.size * width.written.size;
  }

  MESHC_HOST_DEVICE int64_t written(const PhaseRow& row) const {
    const int64_t plane = (row.image * depth.written.size) + depth.written[row.at.depth];
    const int64_t line = (plane * height.written.size) + height.written[row.at.height];
    return (line * width.written.size) + width.written[row.at.width];
  }

  /// -1 in the padding.
  MESHC_HOST_DEVICE int64_t read(const PhaseRow& row, const WindowIndex& tap) const {
    const int64_t z = depth.read(row.at.depth, tap.depth),
                  y = height.read(row.at.height, tap.height),
                  x = width.read(row.at.width, tap.width);
    if (!depth.holds(z) || !height.holds(y) || !width.holds(x)) return -1;
    return (((((row.image * depth.size) + z) * height.size) + y) * width.size) + x;
  }

  /// Among all of the filter's.
  MESHC_HOST_DEVICE int64_t number_of(const WindowIndex& tap) const {
    const int64_t line = (depth.taps[tap.depth] * height.taps.size) + height.taps[tap.height];
    return (line * width.taps.size) + width.taps[tap.width];
  }

  template <class Visit>
  MESHC_HOST_DEVICE void for_each_tap(Visit visit) const {
    for (int64_t z = 0; z < depth.taps.count; ++z) {
      for (int64_t y = 0; y < height.taps.count; ++y) {
        for (int64_t x = 0; x < width.taps.count; ++x) visit(WindowIndex{z, y, x});
      }
    }
  }
};

inline PhaseAxis forward_axis(const WindowShape& w, int i) {
  return {{w.outputs[i], w.outputs[i], 0, 1},
          {w.taps[i], w.taps[i], 0, 1},
          w.inputs[i],
          -w.padding[i],
          w.stride[i],
          w.dilation[i]};
}

/// For the input's positions from `first` on. It takes the taps backwards, to read forwards.
inline PhaseAxis backward_axis(const WindowShape& w, int i, int64_t first) {
  const int64_t stride = w.stride[i], shared = std::gcd(stride, w.dilation[i]),
                period = stride / shared;
  const auto reach = [&](int64_t tap) { return first + w.padding[i] - (tap * w.dilation[i]); };
  int64_t last = w.taps[i] - 1;
  while (last >= 0 && reach(last) % stride != 0) --last;
  return {{w.inputs[i], (w.inputs[i] - first + stride - 1) / stride, first, stride},
          {w.taps[i], (last + period) / period, last, -period},
          w.outputs[i],
          reach(last) / stride,
          1,
          w.dilation[i] / shared};
}

inline Phase forward_phase(const WindowShape& w) {
  return {w.batch, forward_axis(w, 0), forward_axis(w, 1), forward_axis(w, 2)};
}

/// Together they write each position once. One that no tap reaches has none.
template <class Visit>
void for_each_phase(const WindowShape& w, bool transposed, Visit visit) {
  if (!transposed) return visit(forward_phase(w));
  const auto phases = [&](int i) { return std::min(w.stride[i], w.inputs[i]); };
  for (int64_t z = 0; z < phases(0); ++z) {
    for (int64_t y = 0; y < phases(1); ++y) {
      for (int64_t x = 0; x < phases(2); ++x)
        visit(
            Phase{w.batch, backward_axis(w, 0, z), backward_axis(w, 1, y), backward_axis(w, 2, x)});
    }
  }
}

}  // namespace meshc::kernels
