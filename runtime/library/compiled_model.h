// What a generated library defines. Every `meshc build --emit library` compiles this: keep it
// light.
#pragma once

#include <memory>

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

const Program& compiled_program();
std::unique_ptr<Target> compiled_target();

}  // namespace meshc::runtime
