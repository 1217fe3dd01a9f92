// The client that trains. Every `meshc build` compiles this header: keep it light.
#pragma once

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// The `main` of a training executable.
int train(const Program& program, Target& target, int argc, char** argv);

}  // namespace meshc::runtime
