// A model is recorded once for each function, and these recordings become one program.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The first variable of `other` that `program` lacks, or has in another type; null if there is
/// none.
named::VariableOp findForeignVariable(named::ProgramOp program, named::ProgramOp other);

/// Moves the functions of `other`, which has no foreign variable and no kernel yet, to the end of
/// `program`.
void link(named::ProgramOp program, named::ProgramOp other);

}  // namespace meshc
