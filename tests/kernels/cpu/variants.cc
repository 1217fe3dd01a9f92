#include "tests/kernels/cpu/variants.h"

const bool meshc::kernels::cpu::kIsModelled = MESHC_IS_MODELLED;
