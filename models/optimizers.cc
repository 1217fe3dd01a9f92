#include "meshc/optimizers.h"

#include <algorithm>
#include <cmath>

namespace meshc {

void clip_by_global_norm(Update& u) {
  Tensor squares = constant(0);
  for (const Update::Parameter& p : u.parameters) squares += sum(square(p.gradient));
  const Tensor norm = sqrt(squares);
  u.report_norm(norm);
  const Tensor scale = where(u.clip_norm > 0, minimum(1, u.clip_norm / (norm + 1e-6)), 1);
  for (Update::Parameter& p : u.parameters) p.gradient *= scale;
}

Tensor decayed(const Update::Parameter& p, Tensor direction) {
  return p.weight_decay.defined() ? direction + p.weight_decay * p.value : direction;
}

void descend(Update& u, const Update::Parameter& p, Tensor direction) {
  u.assign(p.value, p.value - p.learning_rate * direction);
}

Tensor smooth(Update& u, Tensor average, Tensor decay, Tensor x) {
  const Tensor next = decay * average + (1 - decay) * x;
  u.assign(average, next);
  return next;
}

Tensor adam_direction(Update& u, const Update::Parameter& p) {
  const Tensor debias1 = 1 / (1 - pow(u.beta1, u.step)), debias2 = 1 / (1 - pow(u.beta2, u.step));
  const Tensor m = smooth(u, u.state(p, "m"), u.beta1, p.gradient);
  const Tensor v = smooth(u, u.state(p, "v"), u.beta2, square(p.gradient));
  return decayed(p, m * debias1 / (sqrt(v * debias2) + u.epsilon));
}

namespace {

/// The root mean square of each stored tensor of `x`, which is shaped as `p` is.
Tensor rms(const Update::Parameter& p, Tensor x) {
  Shape stored = x.shape();
  std::erase_if(stored, [&](const Dim& dim) { return std::ranges::count(p.layers, dim) != 0; });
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

/// Adagrad's, with one sum of mean squares for each row.
Tensor row_adagrad_direction(Update& u, const Update::Parameter& p) {
  Shape across = p.value.shape();
  const Dim rows = across.front();
  across.erase(across.begin());
  const Tensor sum = u.state(p, "sum", {{rows}}), next = sum + mean(square(p.gradient), across);
  u.assign(sum, next);
  return decayed(p, p.gradient / (sqrt(next) + u.epsilon));
}

double entries(const Shape& axis) {
  double product = 1;
  for (const Dim& dim : axis) product *= static_cast<double>(dim.size);
  return product;
}

/// Five Newton-Schulz steps, which bring the singular values of each stored matrix near 1.
Tensor orthogonalized(const Update::Parameter& p, Tensor x) {
  const bool is_tall = entries(p.axes[0]) > entries(p.axes[1]);
  const Shape &side = p.axes[is_tall ? 1 : 0], &across = p.axes[is_tall ? 0 : 1];
  Shape other_side = side;
  for (Dim& dim : other_side) dim.name += "_other";
  auto other = [&](Tensor y) {
    for (size_t i = 0; i < side.size(); ++i) y = rename(y, side[i], other_side[i]);
    return y;
  };
  x /= maximum(rms(p, x) * std::sqrt(entries(side) * entries(across)), 1e-7);
  for (int step = 0; step < 5; ++step) {
    const Tensor gram = contract(x, other(x), across);
    const Tensor once = einsum(gram, other(x), x.shape());
    x = 3.4445 * x - 4.775 * once + 2.0315 * einsum(gram, other(once), x.shape());
  }
  return x;
}

}  // namespace

MESHC_OPTIMIZER(sgd, Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, decayed(p, p.gradient));
}

MESHC_OPTIMIZER(momentum, Update& u) {
  const Tensor momentum =
      u.setting("momentum", 0.9, "The share of the last direction that is kept");
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor velocity = u.state(p, "velocity"), next = momentum * velocity + p.gradient;
    u.assign(velocity, next);
    descend(u, p, decayed(p, next));
  }
}

MESHC_OPTIMIZER(muon, Update& u) {
  const Tensor momentum = u.setting("momentum", 0.95, "Muon's momentum");
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    if (p.axes.size() != 2 || p.is_indexed) {
      descend(u, p, adam_direction(u, p));
      continue;
    }
    const Tensor average = smooth(u, u.state(p, "velocity"), momentum, p.gradient);
    const Tensor nesterov = momentum * average + (1 - momentum) * p.gradient;
    const double scale = std::sqrt(std::max(1.0, entries(p.axes[0]) / entries(p.axes[1])));
    descend(u, p, decayed(p, scale * orthogonalized(p, nesterov)));
  }
}

MESHC_OPTIMIZER(adamw, Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, adam_direction(u, p));
}

MESHC_OPTIMIZER(lazy_adamw, Update& u) {
  u.make_tables_sparse();
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, adam_direction(u, p));
}

MESHC_OPTIMIZER(rowwise_adagrad, Update& u) {
  u.make_tables_sparse();
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters)
    descend(u, p, p.is_sparse ? row_adagrad_direction(u, p) : adam_direction(u, p));
}

MESHC_OPTIMIZER(lamb, Update& u) {
  u.default_epsilon(1e-6);
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor direction = adam_direction(u, p);
    const Tensor size = rms(p, p.value), stride = rms(p, direction);
    descend(u, p, where(size > 0 && stride > 0, size / stride, 1) * direction);
  }
}

MESHC_OPTIMIZER(adafactor, Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor direction = p.gradient * adafactor_scale(u, p);
    const Tensor size = maximum(1e-3, rms(p, p.value)) / maximum(1, rms(p, direction));
    descend(u, p, decayed(p, size * direction));
  }
}

}  // namespace meshc
