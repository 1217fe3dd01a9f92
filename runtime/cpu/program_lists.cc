#include "runtime/cpu/program_lists.h"

MESHC_PROGRAM_LISTS();
