// Ops that slide a window over one to three dimensions, with PyTorch's semantics. Those dimensions
// keep their names as their sizes change, so `space` picks them by name, whatever its sizes are.
#pragma once

#include "meshc/tensor.h"

namespace meshc {

/// One number for all the dimensions of `space`, or one for each.
struct PerDim {
  PerDim() = default;
  PerDim(int64_t value) : values{value} {}
  PerDim(std::initializer_list<int64_t> values) : values(values) {}
  PerDim(std::vector<int64_t> values) : values(std::move(values)) {}
  std::vector<int64_t> values;
};

struct ConvOptions {
  PerDim stride = 1;
  /// Zeros on both sides, unless `padding_after` gives another number for the far side.
  PerDim padding = 0, padding_after;
  PerDim dilation = 1;
  /// Further positions at the far side of a transposed convolution.
  PerDim output_padding = 0;
  /// Dimensions of both the input and the filter that are kept rather than summed.
  Shape groups;
};

/// The filter's last dimensions count its taps along each of `space`. Those that it shares with `x`
/// are summed. The result has the others of `x`, then `space`, the groups, and the filter's others.
Tensor conv(Tensor x, Tensor filter, const Shape& space, const ConvOptions& options = {},
            Where where = Where::current());
/// The gradient of `conv` by its input, as a function of `x` in the place of its result.
Tensor conv_transpose(Tensor x, Tensor filter, const Shape& space, const ConvOptions& options = {},
                      Where where = Where::current());

struct PoolOptions {
  /// By default, the window's size.
  PerDim stride;
  PerDim padding = 0, dilation = 1;
  /// Keeps a last window that reaches past the padding.
  bool ceil_mode = false;
  /// Whether an average counts the padding, as zeros.
  bool count_include_pad = true;
};

/// Of entries that tie, the first gets the gradient.
Tensor max_pool(Tensor x, const Shape& space, const PerDim& size, const PoolOptions& options = {},
                Where where = Where::current());
Tensor avg_pool(Tensor x, const Shape& space, const PerDim& size, const PoolOptions& options = {},
                Where where = Where::current());

/// The dimensions of `x` that have the names of `dims`, at their present sizes.
Shape dims_of(Tensor x, const Shape& dims, Where where = Where::current());

}  // namespace meshc
