#include <meshc/meshc.h>
using namespace meshc;
MESHC_MODEL(aux, Model& m) {
  Dim batch = m.dim("batch", 4), d{"d", 3}, layers{"layers", 2};
  Tensor x = m.input("x", {batch, d});
  int n = 0;
  const bool unrolled = m.flag("unrolled", false);
  auto block = [&](std::vector<Tensor> c) {
    Tensor branch =
        c[0] * m.parameter(unrolled ? "layers." + std::to_string(n++) + ".g" : "g", {d}, zeros());
    // The second tensor is only reported. The loss does not depend on it.
    return std::vector{c[0] + branch, c[1] + sqrt(sum(square(branch), d))};
  };
  std::vector<Tensor> c{x, constant(0, {batch})};
  c = unrolled ? block(block(c)) : m.stack(layers, c, block);
  m.metric("branch_norm", mean(c[1]));
  m.minimize(mean(square(c[0])));
}
