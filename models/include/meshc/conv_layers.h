// Convolutions with their parameters, `name`.weight and `name`.bias, stored and initialized as
// PyTorch's ConvNd and ConvTransposeNd do.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

struct ConvLayerOptions {
  PerDim stride = 1, padding = 0, dilation = 1, output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  /// Of the weight.
  std::optional<Initializer> initializer;
};

/// From the channels that have the name of `in`, whatever their number, to `out`. The two may share
/// a name. The filter has `size` taps along each of `space`.
Tensor conv(Model& m, const std::string& name, Tensor x, const Dim& in, const Dim& out,
            const Shape& space, const PerDim& size, const ConvLayerOptions& options = {},
            Where where = Where::current());
Tensor conv_transpose(Model& m, const std::string& name, Tensor x, const Dim& in, const Dim& out,
                      const Shape& space, const PerDim& size, const ConvLayerOptions& options = {},
                      Where where = Where::current());

}  // namespace meshc
