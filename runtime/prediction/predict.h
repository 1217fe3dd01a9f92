// The client that only predicts. Every `meshc build --for predict` compiles this: keep it light.
#pragma once

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// The `main` of an executable whose program has the function `predict`.
int predict(const Program& program, Target& target, int argc, char** argv);

}  // namespace meshc::runtime
