#include <meshc/meshc.h>
using namespace meshc;

MESHC_MODEL(two_layer, Model& m) {
  Dim batch = m.dim("batch", 64), io = m.dim("io", 32), hidden = m.dim("hidden", 128);

  Tensor x = m.input("x", {batch, io});
  Tensor w = m.parameter("w", {io, hidden}, normal(0.1));
  Tensor bias = m.parameter("bias", {hidden}, zeros());
  Tensor v = m.parameter("v", {hidden, io}, normal(0.1));

  Tensor h = relu(einsum(x, w, {batch, hidden}) + bias);
  Tensor y = einsum(h, v, {batch, io});
  m.minimize(mean(square(y - x)));

  m.mesh({{"rows", 2}, {"cols", 2}});  // --mesh and --layout replace these
  m.split(batch, 0);                   // a mesh dimension by position
  m.split(hidden, "cols");             // or by name
}
