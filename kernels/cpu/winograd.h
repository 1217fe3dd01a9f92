// Winograd's F(2x2, 3x3), as Lavin and Gray apply it to convolutions: a tile of 2 x 2 results takes
// 16 multiplications for each pair of channels, instead of 36. Its constants are 1 and 1/2, so it
// rounds about as little as the plain sum. Taps along a third axis count as further channels.
#pragma once

#include <span>

#include "kernels/cpu/product.h"
#include "kernels/cpu/window_kernels.h"

namespace meshc::kernels::cpu {

bool suits_winograd(const Convolution& shape, const Phase& phase);

class Winograd {
 public:
  Winograd(BlockedProducts& products, const Convolution& shape, const Phase& phase,
           std::span<float> room);

  void convolve(const float* from, const float* filter, float* to);
  /// The filter's gradient.
  void correlate(const float* input, const float* output, float* filter);

 private:
  /// A matrix for each of the 16 entries of a transformed tile.
  struct Planes {
    Planes() = default;
    /// Takes its memory from the front of `room`.
    Planes(std::span<float>& room, int64_t rows, int64_t columns);

    template <class Float = float>
    Square<Float, 4> at(int64_t row, int64_t column = 0) const;
    MatrixStrides strides() const { return {stride, columns, 1}; }

    float* data = nullptr;
    int64_t columns = 0, stride = 0;
  };

  /// Calls `visit(row of the planes, the nine taps' rows in a filter)` in parallel.
  template <class Float, class Visit>
  void for_each_filter_row(Float* filter, Visit visit) const;
  void transform_inputs(const float* from, int64_t first, int64_t count) const;
  /// The four positions of `tile`, with `spare(i)` for the i-th if that lies outside.
  template <class Float, class Spare>
  Square<Float, 2> outputs_of(const PhaseRow& tile, Float* output, Spare spare) const;

  BlockedProducts& products_;
  WindowKernels kernels_;
  const Phase& phase_;
  /// Its rows are the tiles, and its taps their 4 x 4 inputs.
  Phase tiles_;
  int64_t read_, written_, chunk_;
  const float* zeros_;
  Planes filter_, inputs_, outputs_;
};

}  // namespace meshc::kernels::cpu
