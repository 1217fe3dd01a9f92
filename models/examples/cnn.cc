// A small convolutional network for Fashion-MNIST, whose images are bytes.

#include <meshc/conv_layers.h>
#include <meshc/layers.h>
#include <meshc/metrics.h>

using namespace meshc;

MESHC_MODEL(cnn, Model& m) {
  Dim batch = m.dim("batch", 128), height = m.dim("height", 28), width = m.dim("width", 28);
  Dim gray{"gray", 1}, edges = m.dim("edges", 32), shapes = m.dim("shapes", 64);
  Dim hidden = m.dim("hidden", 128), classes = m.dim("classes", 10);
  Shape space{height, width};

  Tensor x = m.input("image", {batch, gray, height, width}) / 255;
  Tensor label = m.labels("label", {batch}, classes);

  x = conv(m, "conv1", x, gray, edges, space, 3, {.padding = 1, .bias = false});
  x = max_pool(relu(batch_norm(m, "norm1", x, edges)), space, 2);
  x = conv(m, "conv2", x, edges, shapes, space, 3, {.padding = 1, .bias = false});
  x = max_pool(relu(batch_norm(m, "norm2", x, shapes)), space, 2, {.padding = 1});
  x = relu(dense(m, "inner", x, dims_of(x, {height, width, shapes}), {hidden}, normal(0.02)));
  Tensor logits = dense(m, "outer", dropout(x, 0.25), {hidden}, {classes}, normal(0.1));
  m.minimize(cross_entropy(logits, label, classes));

  Tensor guess = argmax(logits, classes);
  report_accuracy(m, "accuracy", guess, label);
  m.predict("class", guess);

  m.layout("batch:batch,height:y,width:x");
}
