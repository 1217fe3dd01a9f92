// Batch norms before and inside a stack, and state of other kinds. With `norms=false` the rows are
// independent, so that microbatches can take them.

#include <meshc/layers.h>

using namespace meshc;

MESHC_MODEL(normalized, Model& m) {
  const Dim batch = m.dim("batch", 8), pixels{"pixels", 5}, features{"features", 4},
            channels{"channels", 6}, layers{"layers", 3};
  const bool has_norms = m.flag("norms", true);
  auto norm = [&](const std::string& name, Tensor x) {
    return has_norms ? batch_norm(m, name, x, channels) : x;
  };
  const Tensor x = m.input("x", {batch, features, pixels});
  const Tensor wide = project(m, "stem", x, {features}, {channels}, normal(0.5));
  const Tensor top = m.stack(layers, norm("first", wide), [&](Tensor h) {
    const Tensor gain = m.parameter("gain", {channels}, normal(1));
    const Tensor level = m.state("level", {channels}, normal(1));
    m.assign(level, 0.5 * level + mean(h, {batch, pixels}));
    m.assign(m.state("last_gain", {channels}, zeros()), gain);
    return tanh(norm("norm", h * gain) + 0.1 * level);
  });
  const Tensor steps = m.state("steps", {}, zeros());
  m.assign(steps, steps + 1);
  m.predict("top", top);
  m.minimize(m.setting("weight", 1) *
             mean(square(top - m.input("target", {batch, channels, pixels}))));
}
