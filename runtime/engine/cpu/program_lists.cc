#include "runtime/engine/cpu/program_lists.h"

// NOLINTNEXTLINE(bugprone-std-namespace-modification): it instantiates, and adds nothing.
MESHC_PROGRAM_LISTS();
