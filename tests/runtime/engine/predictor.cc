// An executable like those of `meshc build --for predict`, whose symbols a test reads.
#include "runtime/prediction/predict.h"
#include "tests/runtime/support/scaling_program.h"

int main(int argc, char** argv) {
  using namespace meshc::runtime;
  const Program program = test::scaling_program(2, 1, /*trains=*/false);
  cpu::Machine machine({test::scaling::forward});
  return predict(program, machine, argc, argv);
}
