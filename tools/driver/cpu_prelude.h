// Read before a generated CPU program, so that the compiler may take its precompiled form.
#include "runtime/cpu/target.h"
