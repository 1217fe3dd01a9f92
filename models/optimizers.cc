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

void descend(Update& u, const Update::Parameter& p, Tensor direction) {
  if (p.stored_rank >= 2) direction += u.weight_decay * p.value;
  u.assign(p.value, p.value - u.learning_rate * direction);
}

}  // namespace

void sgd(Update& u) {
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) descend(u, p, p.gradient);
}

void adamw(Update& u) {
  clip_by_global_norm(u);
  const Tensor debias1 = 1 / (1 - pow(u.beta1, u.step)), debias2 = 1 / (1 - pow(u.beta2, u.step));
  for (const Update::Parameter& p : u.parameters) {
    const Tensor old_m = u.state(p, "m"), old_v = u.state(p, "v");
    const Tensor m = u.beta1 * old_m + (1 - u.beta1) * p.gradient;
    const Tensor v = u.beta2 * old_v + (1 - u.beta2) * square(p.gradient);
    u.assign(old_m, m);
    u.assign(old_v, v);
    descend(u, p, m * debias1 / (sqrt(v * debias2) + u.epsilon));
  }
}

}  // namespace meshc
