// What `--lr-scale` and `--decay-scale` make of each parameter's learning rate and weight decay.
#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

/// Gives each parameter of `update` its `learning_rate` and `weight_decay`.
void scaleByName(Recorder& r, Update& update);

/// Fails if the optimizer, which has now run, has left one of the scales without effect.
void checkScalesAreUsed(Recorder& r, const Update& update);

}  // namespace meshc
