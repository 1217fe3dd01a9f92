// The frozen copies of parameters that `with_initial_weights` reads.
#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

/// Makes a parameter that was just declared the copy of the earlier one with its name.
void markAsCopy(Recorder& r, named::ReadOp read);

/// A parameter that `--lora` or `--freeze` has frozen needs no copy.
void shareFrozenOriginals(Recorder& r);

}  // namespace meshc
