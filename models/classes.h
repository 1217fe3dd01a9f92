// The classes of a built-in classifier, as Hugging Face's configs name them.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

/// The config's classes keep their names, unless there is another number of them.
Dim read_classes(Model& m, int64_t by_default);

}  // namespace meshc
