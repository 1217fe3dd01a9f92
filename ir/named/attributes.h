#pragma once

#include "ir/named/types.h"

namespace meshc {
llvm::hash_code hash_value(const Rules& rules);
}  // namespace meshc

#define GET_ATTRDEF_CLASSES
#include "ir/named/attributes.h.inc"
