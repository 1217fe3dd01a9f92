#include "meshc/conv_layers.h"

#include <algorithm>
#include <cmath>

namespace meshc {
namespace {

/// The dimensions that a layer's channels have in its filter.
struct FilterChannels {
  Shape groups, in, out;
};

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

FilterChannels filter_channels(const Dim& in, const Dim& out, int64_t groups) {
  require(groups >= 1 && in.size % groups == 0 && out.size % groups == 0,
          "the number of groups is " + std::to_string(groups) + ", but must divide both " +
              std::to_string(in.size) + " and " + std::to_string(out.size) + " channels");
  if (groups == 1) return {{}, {{in.name == out.name ? in.name + "_in" : in.name, in.size}}, {out}};
  if (in == out && groups == in.size) return {{in}, {}, {}};
  return {{{"groups", groups}},
          {{in.name + "_in", in.size / groups}},
          {{out.name + "_out", out.size / groups}}};
}

/// `x` with `to` in the place of the neighbouring dimensions `from`.
Tensor regrouped(Tensor x, const Shape& from, const Shape& to) {
  Shape shape = x.shape();
  const auto place = std::ranges::search(shape, from);
  shape.insert(shape.erase(place.begin(), place.end()), to.begin(), to.end());
  return reshape(x, shape);
}

Tensor conv_layer(Model& m, const std::string& name, Tensor x, const Dim& given, const Dim& out,
                  const Shape& space, const PerDim& size, const ConvLayerOptions& options,
                  bool transposed) {
  const Dim in = dims_of(x, {given})[0];
  const FilterChannels channels = filter_channels(in, out, options.groups);
  require(size.values.size() == 1 || size.values.size() == space.size(),
          "give one size for the filter, or one for each of its dimensions");
  std::vector<Shape> axes{joined(channels.groups, transposed ? channels.in : channels.out),
                          transposed ? channels.out : channels.in};
  double fan_in = static_cast<double>(transposed ? out.size : in.size) / options.groups;
  for (size_t i = 0; i < space.size(); ++i) {
    axes.push_back({{space[i].name + "_tap", size.values[size.values.size() == 1 ? 0 : i]}});
    fan_in *= static_cast<double>(axes.back()[0].size);
  }
  const double bound = 1 / std::sqrt(std::max(fan_in, 1.0));
  const Tensor filter = m.packed_parameter(name + ".weight", axes,
                                           options.initializer.value_or(uniform(-bound, bound)));
  const ConvOptions sliding{.stride = options.stride,
                            .padding = options.padding,
                            .dilation = options.dilation,
                            .output_padding = options.output_padding,
                            .groups = channels.groups};
  x = regrouped(x, {in}, joined(channels.groups, channels.in));
  x = transposed ? conv_transpose(x, filter, space, sliding) : conv(x, filter, space, sliding);
  x = regrouped(x, joined(channels.groups, channels.out), {out});
  return options.bias ? x + m.parameter(name + ".bias", {out}, uniform(-bound, bound)) : x;
}

}  // namespace

Tensor conv(Model& m, const std::string& name, Tensor x, const Dim& in, const Dim& out,
            const Shape& space, const PerDim& size, const ConvLayerOptions& options, Where where) {
  const Caller caller(where);
  return conv_layer(m, name, x, in, out, space, size, options, /*transposed=*/false);
}

Tensor conv_transpose(Model& m, const std::string& name, Tensor x, const Dim& in, const Dim& out,
                      const Shape& space, const PerDim& size, const ConvLayerOptions& options,
                      Where where) {
  const Caller caller(where);
  return conv_layer(m, name, x, in, out, space, size, options, /*transposed=*/true);
}

}  // namespace meshc
