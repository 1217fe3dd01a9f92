// A 3-D U-Net, which gives each voxel of a scan its class.

#include <meshc/conv_layers.h>
#include <meshc/layers.h>
#include <meshc/metrics.h>

using namespace meshc;

MESHC_MODEL(unet, Model& m) {
  const int64_t side = m.dim("side", 128).size, levels = m.dim("levels", 4).size;
  Dim batch = m.dim("batch", 1), channels = m.dim("channels", 32), classes = m.dim("classes", 3);
  Dim depth{"depth", side}, height{"height", side}, width{"width", side}, scan{"scan", 1};
  Shape space{depth, height, width};
  require(levels < 16 && side % (1 << levels) == 0, "side must be a multiple of 2 ^ levels");

  Tensor x = m.input("volume", {batch, scan, depth, height, width});
  Tensor labels = m.labels("labels", {batch, depth, height, width}, classes);

  auto channels_at = [&](int64_t level) { return Dim{channels.name, channels.size << level}; };
  auto block = [&](const std::string& name, Tensor h, const Dim& in, const Dim& out) {
    h = conv(m, name + ".conv1", h, in, out, space, 3, {.padding = 1, .bias = false});
    h = relu(batch_norm(m, name + ".norm1", h, out));
    h = conv(m, name + ".conv2", h, out, out, space, 3, {.padding = 1, .bias = false});
    return relu(batch_norm(m, name + ".norm2", h, out));
  };

  std::vector<Tensor> skips{block("down.0", x, scan, channels)};
  for (int64_t level = 1; level <= levels; ++level) {
    x = max_pool(skips.back(), space, 2);
    skips.push_back(block("down." + std::to_string(level), x, channels, channels_at(level)));
  }
  x = skips.back();
  for (int64_t level = levels - 1; level >= 0; --level) {
    const std::string name = "up." + std::to_string(level);
    x = conv_transpose(m, name, x, channels, channels_at(level), space, 2, {.stride = 2});
    x = block(name, concat({skips[level], x}, channels), channels, channels_at(level));
  }
  Tensor logits = dense(m, "head", x, {channels}, {classes}, normal(0.1));
  m.minimize(cross_entropy(logits, labels, classes));

  Tensor guesses = argmax(logits, classes);
  report_accuracy(m, "accuracy", guesses, labels);
  m.predict("labels", guesses);

  m.layout("batch:batch,depth:z,height:y,width:x");
}
