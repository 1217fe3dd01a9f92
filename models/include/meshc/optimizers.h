// The steps that the built-in optimizers are made of.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

/// Reports the gradients' norm, and scales them down to `--clip-norm`.
void clip_by_global_norm(Update& u);

/// `direction`, plus the weight decay if `p` has any.
Tensor decayed(const Update::Parameter& p, Tensor direction);

/// Moves `p` against `direction`, by its learning rate.
void descend(Update& u, const Update::Parameter& p, Tensor direction);

/// Moves `average` towards `x`, and gives its new value.
Tensor smooth(Update& u, Tensor average, Tensor decay, Tensor x);

/// AdamW's, with its weight decay.
Tensor adam_direction(Update& u, const Update::Parameter& p);

}  // namespace meshc
