// The client that generates. Every `meshc build --for generate` compiles this: keep it light.
#pragma once

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// The `main` of an executable whose program has the function `decode`.
int generate(const Program& program, Target& target, int argc, char** argv);

}  // namespace meshc::runtime
