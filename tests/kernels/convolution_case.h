// Seeded convolutions and pools, and their results from plain loops. The numbers are small and
// whole, so the sums are exact in any order.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "kernels/windows.h"

namespace meshc::kernels::testing {

class WindowCase {
 public:
  /// Some windows lie wholly in the padding, and some positions in no window. With `is_plain`, the
  /// last two axes have three taps, and neither stride nor dilation.
  WindowCase(uint64_t seed, bool is_plain) : random_(seed) {
    const int rank = static_cast<int>(between(is_plain ? 2 : 1, kWindowRank));
    windows.batch = between(is_plain ? 2 : 1, 3);
    for (int i = 0; i < kWindowRank; ++i) {
      const bool is_used = i >= kWindowRank - rank, is_free = is_used && !(is_plain && i > 0);
      windows.outputs[i] = is_free   ? between(1, rank == 1 ? 150 : 12 / rank)
                           : is_used ? between(7, 9)
                                     : 1;
      windows.taps[i] = is_free ? between(1, rank == 3 ? 2 : 4) : is_used ? 3 : 1;
      windows.stride[i] = is_free ? between(1, 3) : 1;
      windows.dilation[i] = is_free ? between(1, 2) : 1;
      windows.padding[i] = is_used ? between(-1, 2) : 0;
      windows.inputs[i] = is_used ? (windows.outputs[i] * windows.stride[i]) + between(0, 2) : 1;
    }
    inputs = windows.batch * product(windows.inputs);
    outputs = windows.batch * product(windows.outputs);
    taps = product(windows.taps);
  }

  WindowShape windows{};
  /// Of positions.
  int64_t inputs, outputs, taps;

 protected:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  std::vector<float> values(int64_t count, int64_t most = 1) {
    std::vector<float> all(count);
    for (float& value : all) value = static_cast<float>(between(-most, most));
    return all;
  }

  /// Calls `visit(input's position, tap, output's position)`.
  template <class Visit>
  void for_each_tie(Visit visit) const {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        int64_t o = output, t = tap, input = 0, pitch = 1;
        bool is_inside = true;
        for (int i = kWindowRank - 1; i >= 0; --i) {
          const int64_t at = (o % windows.outputs[i] * windows.stride[i]) +
                             (t % windows.taps[i] * windows.dilation[i]) - windows.padding[i];
          is_inside = is_inside && at >= 0 && at < windows.inputs[i];
          input += at * pitch;
          pitch *= windows.inputs[i], o /= windows.outputs[i], t /= windows.taps[i];
        }
        if (is_inside) visit(input + (o * pitch), tap, output);
      }
    }
  }

 private:
  static int64_t product(const int64_t (&sizes)[kWindowRank]) {
    return sizes[0] * sizes[1] * sizes[2];
  }

  std::mt19937_64 random_;
};

struct ConvolutionCase : WindowCase {
  enum class Kind : uint8_t { any, depthwise, plain, aligned };

  ConvolutionCase(uint64_t seed, Kind kind, Precision operands)
      : WindowCase(seed, kind == Kind::plain) {
    const auto channels = [&] {
      if (kind == Kind::depthwise) return int64_t{1};
      if (kind == Kind::aligned) return 8 * between(1, 3);
      return kind == Kind::plain ? between(16, 27) : between(1, 9);
    };
    const int64_t groups = kind == Kind::plain ? 1 : between(1, kind == Kind::depthwise ? 300 : 2);
    const int64_t in = channels(), out = channels();
    x = values(inputs * groups * in), g = values(outputs * groups * out);
    filter = values(taps * in * groups * out);
    y.resize(g.size()), d_x.resize(x.size()), d_filter.resize(filter.size());
    transposed_filter = filter;
    for (int64_t group = 0; group < groups; ++group) {
      for_each_tie([&](int64_t input, int64_t tap, int64_t output) {
        for (int64_t i = 0; i < in; ++i) {
          for (int64_t j = 0; j < out; ++j) {
            const int64_t a = (((input * groups) + group) * in) + i;
            const int64_t b = (((((tap * in) + i) * groups) + group) * out) + j;
            const int64_t c = (((output * groups) + group) * out) + j;
            y[c] += x[a] * filter[b], d_x[a] += g[c] * filter[b], d_filter[b] += x[a] * g[c];
            transposed_filter[(((((tap * out) + j) * groups) + group) * in) + i] = filter[b];
          }
        }
      });
    }
    const auto shape = [&](bool transposed, int64_t read, int64_t written, Precision result) {
      const int64_t least = (2 * std::ssize(filter)) + (64 * groups * ((taps * read) + written));
      return Convolution{windows, transposed, groups, read, written, operands, result, least};
    };
    forward = shape(false, in, out, operands);
    backward = shape(true, out, in, Precision::f32);
    gradient = shape(false, in, out, Precision::f32);
  }

  Convolution forward, backward, gradient;
  /// `d_x` and `d_filter` are for the cotangent `g` of `y`.
  std::vector<float> x, filter, transposed_filter, g, y, d_x, d_filter;
};

/// It has many ties, and one NaN.
struct PoolCase : WindowCase {
  explicit PoolCase(uint64_t seed) : WindowCase(seed, false), shape{windows, between(1, 20)} {
    const int64_t channels = shape.channels;
    x = values(inputs * channels, 3), g = values(outputs * channels, 9);
    x[x.size() / 2] = NAN;
    y.assign(g.size(), -INFINITY), chosen.assign(g.size(), -1), d_x.resize(x.size());
    for_each_tie([&](int64_t input, int64_t tap, int64_t output) {
      for (int64_t a = input * channels, c = output * channels; a < (input + 1) * channels;
           ++a, ++c) {
        if (x[a] > y[c] || std::isnan(x[a])) y[c] = x[a], chosen[c] = static_cast<int32_t>(tap);
      }
    });
    for_each_tie([&](int64_t input, int64_t tap, int64_t output) {
      for (int64_t a = input * channels, c = output * channels; a < (input + 1) * channels;
           ++a, ++c) {
        if (chosen[c] == tap) d_x[a] += g[c];
      }
    });
  }

  Pool shape;
  std::vector<float> x, g, y, d_x;
  std::vector<int32_t> chosen;
};

}  // namespace meshc::kernels::testing
