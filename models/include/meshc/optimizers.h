// Each optimizer first clips the gradients by their global norm, and decays only matrices.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

void sgd(Update& update);
void adamw(Update& update);
void lamb(Update& update);
void adafactor(Update& update);

}  // namespace meshc
