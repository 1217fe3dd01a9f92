// Whether this CPU can run what was compiled for another.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/instruction_set.h"
#include "runtime/base/program.h"

namespace meshc::runtime::cpu {

/// Those of `features`, in LLVM's names, that compiled loops might use and this CPU lacks.
std::vector<std::string> missing_cpu_features(const std::vector<std::string>& features);

/// What its products and attention run with here.
kernels::cpu::InstructionSet instruction_set_for(const Program& program);

}  // namespace meshc::runtime::cpu
