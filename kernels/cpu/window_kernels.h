// The vector code of convolutions and pools that is no product.
#pragma once

#include <array>
#include <span>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/phases.h"

namespace meshc::kernels::cpu {

/// The size of the fewest equal chunks of at most `most` that cover `size`.
constexpr int64_t even_chunk(int64_t size, int64_t most) {
  return parts_of(size, parts_of(size, most));
}

/// The channels at each position of a square, row by row.
template <class Float, size_t kSide>
using Square = std::array<Float*, kSide * kSide>;

/// y = T x T', for each of `channels`. `y` may begin as `x` does.
template <size_t kFrom, size_t kTo>
using SquareTransform = void (*)(const Square<const float, kFrom>& x, const Square<float, kTo>& y,
                                 int64_t channels);

struct WindowKernels {
  /// Winograd's transforms, of which the last two are the transposes of the two before.
  SquareTransform<4, 4> from_input;
  SquareTransform<3, 4> from_filter;
  SquareTransform<2, 4> from_output;
  SquareTransform<4, 3> to_filter;
  SquareTransform<4, 2> to_output;

  /// For groups of one channel.
  void (*depthwise)(const Phase& phase, int64_t groups, ConstElements from, const void* filter,
                    Elements to);
  void (*depthwise_gradient)(const Phase& phase, int64_t groups, ConstElements input,
                             const void* output, float* filter, std::span<float> room);

  void (*max_pool)(const Pool& shape, const float* input, float* output, int32_t* taps);
  void (*max_pool_gradient)(const Pool& shape, const float* output, const int32_t* taps,
                            float* input);
};

template <InstructionSet>
WindowKernels window_kernels();

WindowKernels window_kernels_for(InstructionSet instructions);

}  // namespace meshc::kernels::cpu
