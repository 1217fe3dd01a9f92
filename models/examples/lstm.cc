// A language model on PyTorch's nn.LSTM, with its stored names. It trains on text, and generates.

#include <meshc/layers.h>

#include <cmath>

using namespace meshc;

MESHC_MODEL(lstm, Model& m) {
  Dim batch = m.dim("batch", 32), length = m.dim("length", 128), vocab = m.dim("vocab", 256);
  Dim layers = m.dim("layers", 2), hidden = m.dim("hidden", 256);
  // A weight has the width twice, so what it multiplies needs a name of its own.
  Dim width{"width", hidden.size}, gates{"gates", 4};
  double rate = m.setting("dropout", 0), bound = 1 / std::sqrt(hidden.size);
  Initializer init = uniform(-bound, bound);

  Tensor ids = m.input("input_ids", {batch, length}, vocab);
  Tensor labels = m.labels("labels", {batch, length}, vocab, ids);
  m.from_documents(ids, labels);
  // With the positions first, no layer transposes its input or its output.
  Tensor table = m.parameter("embedding.weight", {vocab, width}, normal(1));
  Tensor words = gather(table, broadcast(ids, {length, batch}), vocab);

  Tensor top = m.stack(layers, words, [&](Tensor below) {
    auto affine = [&](const std::string& part, Tensor x) {
      Tensor w =
          m.packed_parameter("lstm.weight_" + part + "_l{}", {{gates, hidden}, {width}}, init);
      Tensor b = m.packed_parameter("lstm.bias_" + part + "_l{}", {{gates, hidden}}, init);
      return contract(x, w, width) + b;
    };
    auto cell = [&](const std::vector<Tensor>& carried, const std::vector<Tensor>& inputs) {
      Tensor z = affine("ih", inputs[0]);
      z += affine("hh", carried[0]);
      auto gate = [&](int i) { return slice_at(z, gates, i); };
      Tensor c = sigmoid(gate(1)) * carried[1] + sigmoid(gate(0)) * tanh(gate(2));
      Tensor h = rename(sigmoid(gate(3)) * tanh(c), hidden, width);
      return Scanned{{h, c}, {h}};
    };
    Tensor h0 = constant(0, {batch, width}), c0 = constant(0, {batch, hidden});
    return dropout(m.scan(length, {h0, c0}, {below}, cell).outputs[0], rate);
  });

  Tensor logits = dense(m, "head", top, {width}, {vocab}, init);
  m.minimize(cross_entropy(logits, shift(labels, length, -1, kNoLabel), vocab));
  m.layout("batch:batch,hidden:model,vocab:model");
}
