// Read before a generated CPU program, so that the compiler may take its precompiled form.
#include "runtime/engine/cpu/program_lists.h"
#include "runtime/engine/cpu/target.h"
#include "runtime/engine/program_table.h"

MESHC_PROGRAM_LISTS(extern);
