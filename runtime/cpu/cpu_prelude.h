// Read before a generated CPU program, so that the compiler may take its precompiled form.
#include "runtime/cpu/program_lists.h"
#include "runtime/cpu/target.h"
#include "runtime/program_table.h"

MESHC_PROGRAM_LISTS(extern);
