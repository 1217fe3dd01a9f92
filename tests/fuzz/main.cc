#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  meshc::fuzz::parse({data, size});
  return 0;
}
