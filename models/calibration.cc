// What `meshc calibrate` times: each kind of kernel and an all-reduce, at several sizes.

#include <string>

#include "meshc/layers.h"

using namespace meshc;

MESHC_MODEL(calibration, Model& m) {
  const Dim batch = m.dim("batch", 8), length = m.dim("length", 128);
  const Dim keys{"keys", length.size}, depth{"depth", 64}, classes{"classes", 4096};
  const int64_t scale = m.integer("scale", 1);
  const Initializer init = normal(0.02);
  const Tensor labels = m.input("labels", {batch, length}, classes);

  Tensor loss = constant(0);
  for (const int64_t size : {128, 256, 768}) {
    const Dim width{"width", size * scale}, hidden{"hidden", 4 * width.size};
    const Dim heads{"heads", width.size / depth.size};
    auto name = [&](const char* part) { return std::to_string(size) + "." + part; };

    const Tensor table = m.parameter(name("table"), {classes, width}, init);
    Tensor x = layer_norm(m, name("norm"), gather(table, labels, classes), width, 1e-5);
    const Tensor q = linear(m, name("query"), x, {width}, {heads, depth}, init);
    const Tensor k = rename(linear(m, name("key"), x, {width}, {heads, depth}, init), length, keys);
    const Tensor attended = attention(q, k, k, length, keys, depth, {.causal = true});
    x += dropout(linear(m, name("out"), attended, {heads, depth}, {width}, init), 0.1);
    const Tensor wide = gelu(linear(m, name("up"), x, {width}, {hidden}, init));
    x += linear(m, name("down"), wide, {hidden}, {width}, init);
    loss += cross_entropy(contract(x, table, width), labels, classes);
  }
  m.minimize(loss);
  m.layout("heads:model,hidden:model,classes:model");
}
