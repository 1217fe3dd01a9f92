// ResNet, under the names and shapes of Hugging Face's ResNetForImageClassification.

#include <cmath>
#include <numeric>

#include "classes.h"
#include "meshc/conv_layers.h"
#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

struct ResNet {
  Model& m;
  Shape space;
  std::string activation;
  bool has_bottlenecks, strides_first;
  Dim channels{"channels", 1};

  /// A convolution from `in` to `width` channels, and its norm.
  Tensor layer(const std::string& name, Tensor x, const Dim& in, int64_t width, int64_t size,
               int64_t stride = 1) const {
    const Dim out{channels.name, width};
    const Initializer he = normal(std::sqrt(2.0 / static_cast<double>(width * size * size)));
    x = conv(m, name + ".convolution", x, in, out, space, size,
             {.stride = stride, .padding = size / 2, .bias = false, .initializer = he});
    return batch_norm(m, name + ".normalization", x, out);
  }

  Tensor block(const std::string& name, Tensor x, int64_t width, int64_t stride) const {
    const bool keeps_shape = stride == 1 && dims_of(x, {channels})[0].size == width;
    const Tensor shortcut =
        keeps_shape ? x : layer(name + ".shortcut", x, channels, width, 1, stride);
    if (has_bottlenecks) {
      x = relu(layer(name + ".layer.0", x, channels, width / 4, 1, strides_first ? stride : 1));
      x = relu(layer(name + ".layer.1", x, channels, width / 4, 3, strides_first ? 1 : stride));
      x = layer(name + ".layer.2", x, channels, width, 1);
    } else {
      x = relu(layer(name + ".layer.0", x, channels, width, 3, stride));
      x = layer(name + ".layer.1", x, channels, width, 3);
    }
    return activate(activation, x + shortcut);
  }
};

/// What weights that were trained on ImageNet expect.
Tensor normalized(Model& m, Tensor pixels, const Dim& colors) {
  const std::string kind =
      m.choice("pixels", {"normalized", "bytes", "raw"}, training_key("pixels"));
  if (kind == "normalized") {
    m.limit_values(pixels, -64, 64,
                   "for images from 0 to 255, rebuild with --set pixels=bytes, or with "
                   "pixels=raw to take any values as they are");
  }
  if (kind != "bytes") return pixels;
  require(colors.size == 3,
          "pixels=bytes is for red, green and blue; normalize other images, or use pixels=raw");
  m.limit_values(pixels, 0, 255, "for normalized images, rebuild with --set pixels=normalized");
  const Tensor color = iota(colors);
  auto by_color = [&](double red, double green, double blue) {
    return where(color == 0, constant(red), where(color == 1, constant(green), blue));
  };
  return (pixels / 255 - by_color(0.485, 0.456, 0.406)) / by_color(0.229, 0.224, 0.225);
}

}  // namespace

MESHC_MODEL(resnet, Model& m) {
  m.require_config("model_type", "resnet");
  const Dim batch = m.dim("batch", 32), colors = m.dim("colors", 3, "num_channels");
  const Shape space{m.dim("height", 224), m.dim("width", 224)};
  const Dim classes = read_classes(m, 1000);
  const int64_t stem = m.dim("stem", 64, "embedding_size").size;
  const std::vector<int64_t> widths = m.sizes("widths", {256, 512, 1024, 2048}, "hidden_sizes"),
                             depths = m.sizes("depths", {3, 4, 6, 3}, "depths");
  const bool first_stage_strides =
      m.flag("downsample_in_first_stage", false, "downsample_in_first_stage");
  const ResNet net{m, space, m.choice("activation", activation_names("relu"), "hidden_act"),
                   m.choice("block", {"bottleneck", "basic"}, "layer_type") == "bottleneck",
                   m.flag("downsample_in_bottleneck", false, "downsample_in_bottleneck")};
  require(widths.size() == depths.size(), "widths and depths must list equally many stages");
  require(std::accumulate(depths.begin(), depths.end(), int64_t{0}) <= 1024,
          "the depths come to over 1024 blocks, which is the limit");

  Tensor x = m.input("pixel_values", {batch, colors, space[0], space[1]});
  const Tensor labels = m.labels("labels", {batch}, classes);
  x = normalized(m, x, colors);

  x = activate(net.activation, net.layer("resnet.embedder.embedder", x, colors, stem, 7, 2));
  x = max_pool(x, space, 3, {.stride = 2, .padding = 1});
  for (size_t stage = 0; stage < widths.size(); ++stage) {
    const std::string name = "resnet.encoder.stages." + std::to_string(stage) + ".layers.";
    for (int64_t i = 0; i < depths[stage]; ++i) {
      const bool strides = i == 0 && (stage > 0 || first_stage_strides);
      x = net.block(name + std::to_string(i), x, widths[stage], strides ? 2 : 1);
    }
  }
  const Dim features{"channels", widths.back()};
  const double bound = 1 / std::sqrt(features.size);
  const Tensor logits = dense(m, "classifier.1", mean(x, dims_of(x, space)), {features}, {classes},
                              uniform(-bound, bound));
  m.minimize(regularized_cross_entropy(m, logits, labels, classes));

  const Tensor guesses = argmax(logits, classes);
  report_accuracy(m, "accuracy", guesses, labels);
  m.predict("labels", guesses);
  m.predict("logits", logits);

  m.new_head("classifier.1");
  m.optional_name_prefix("resnet.");
  m.layout("batch:batch,height:model");
}
