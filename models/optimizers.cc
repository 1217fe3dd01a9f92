#include "meshc/optimizers.h"

namespace meshc {
namespace {

void clip_by_global_norm(Update& u) {
  Tensor squares = constant(0);
  for (const Update::Parameter& p : u.parameters) squares += sum(square(p.gradient));
  const Tensor norm = sqrt(squares);
  u.report_norm(norm);
  const Tensor scale = where(u.clip_norm > 0, minimum(1, u.clip_norm / (norm + 1e-6)), 1);
  for (Update::Parameter& p : u.parameters) p.gradient *= scale;
}

Tensor decayed(const Update& u, const Update::Parameter& p, Tensor direction) {
  return p.axes.size() >= 2 ? direction + u.weight_decay * p.value : direction;
}

void descend(Update& u, const Update::Parameter& p, Tensor direction) {
  u.assign(p.value, p.value - u.learning_rate * direction);
}

/// Moves `average` towards `x`, and gives its new value.
Tensor smooth(Update& u, Tensor average, Tensor decay, Tensor x) {
  const Tensor next = decay * average + (1 - decay) * x;
  u.assign(average, next);
  return next;
}

Tensor adam_direction(Update& u, const Update::Parameter& p) {
  const Tensor debias1 = 1 / (1 - pow(u.beta1, u.step)), debias2 = 1 / (1 - pow(u.beta2, u.step));
  const Tensor m = smooth(u, u.state(p, "m"), u.beta1, p.gradient);
  const Tensor v = smooth(u, u.state(p, "v"), u.beta2, square(p.gradient));
  return decayed(u, p, m * debias1 / (sqrt(v * debias2) + u.epsilon));
}

/// The root mean square of each stored tensor of `x`, which is shaped as `p` is.
Tensor rms(const Update::Parameter& p, Tensor x) {
  Shape stored = x.shape();
  std::erase_if(stored, [&](const Dim& dim) { return Shape{dim} == p.layers; });
  return sqrt(mean(square(x), stored));
}

/// One over the root of the running mean square. A matrix keeps only its rows' and columns' means.
Tensor adafactor_scale(Update& u, const Update::Parameter& p) {
  const Tensor decay = 1 - pow(u.step, -0.8), squares = square(p.gradient) + 1e-30;
  if (p.axes.size() < 2) return rsqrt(smooth(u, u.state(p, "v"), decay, squares));
  const Shape &down = p.axes.end()[-2], &across = p.axes.back();
  std::vector<Shape> row_axes = p.axes, column_axes = p.axes;
  row_axes.pop_back();
  column_axes.erase(column_axes.end() - 2);
  const Tensor rows = smooth(u, u.state(p, "rows", row_axes), decay, mean(squares, across));
  const Tensor columns = smooth(u, u.state(p, "columns", column_axes), decay, mean(squares, down));
  // The product of the two means could underflow.
  return rsqrt(rows / mean(rows, down)) * rsqrt(columns);
}

}  // namespace

void sgd(Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, decayed(u, p, p.gradient));
}

void adamw(Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, adam_direction(u, p));
}

void lamb(Update& u) {
  u.default_epsilon(1e-6);
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor direction = adam_direction(u, p);
    const Tensor size = rms(p, p.value), stride = rms(p, direction);
    descend(u, p, where(size > 0 && stride > 0, size / stride, 1) * direction);
  }
}

void adafactor(Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor direction = p.gradient * adafactor_scale(u, p);
    const Tensor size = maximum(1e-3, rms(p, p.value)) / maximum(1, rms(p, direction));
    descend(u, p, decayed(u, p, size * direction));
  }
}

}  // namespace meshc
