#pragma once

#include "ir/named/ops.h"
#include "mlir/IR/SymbolTable.h"

#include "ir/loop/dialect.h.inc"
#define GET_OP_CLASSES
#include "ir/loop/ops.h.inc"
