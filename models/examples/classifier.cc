// Sorts rows of numbers into classes.

#include <meshc/layers.h>
#include <meshc/metrics.h>

using namespace meshc;

MESHC_MODEL(classifier, Model& m) {
  Dim batch = m.dim("batch", 64), features = m.dim("features", 2);
  Dim hidden = m.dim("hidden", 64), classes = m.dim("classes", 4);

  Tensor x = m.input("x", {batch, features});
  Tensor label = m.labels("label", {batch}, classes);

  Tensor h = relu(linear(m, "inner", x, {features}, {hidden}, normal(0.5)));
  Tensor logits = linear(m, "outer", dropout(h, 0.1), {hidden}, {classes}, normal(0.1));
  m.minimize(cross_entropy(logits, label, classes));

  Tensor guess = argmax(logits, classes);
  report_accuracy(m, "accuracy", guess, label);
  m.predict("class", guess);

  m.layout("batch:batch,hidden:model");
}
