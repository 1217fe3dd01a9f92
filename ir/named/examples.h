#pragma once

#include "ir/named/ops.h"

namespace meshc::named {

/// The dimensions that count the inputs' examples; empty if no input has any.
inline Dims exampleDims(ProgramOp program) {
  for (InputOp input : program.getOps<InputOp>()) {
    if (input.getExampleRank() != 0) return Dims(dimsOf(input).take_front(input.getExampleRank()));
  }
  return {};
}

}  // namespace meshc::named
