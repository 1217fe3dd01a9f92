// How the data of --predict is read.
#pragma once

#include "runtime/base/program.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {

/// A pass that predicts reads only the inputs of the predictions that the files allow, and a note
/// names the others. It keeps rows of tokens apart if all fit. Any other pass gets `data` as it is.
DataOptions options_for_pass(const Function& function, DataOptions data, Pass pass);

}  // namespace meshc::runtime
