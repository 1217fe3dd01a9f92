// Links the engine and the CPU target, and no client.
#include "runtime/engine/engine.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "tests/runtime/support/scaling_program.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

using scaling::kColumns;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Target& prepared(Target& target, const Program& program) {
  target.prepare(program, {});
  return target;
}

/// `y` for x = 0, 1, 2 and so on. An element that two devices report would count twice.
std::vector<float> call(Engine& engine, const char* name) {
  const Output& output =
      *find_output(function_named(engine.program(), name), Output::Kind::prediction);
  const std::vector<float> x = counting<float>(scaling::kRows * kColumns);
  std::vector<float> y(x.size());
  engine.run(name, [&](Invocation& call) {
    call.bind_inputs([&](std::span<const Invocation::Piece> pieces) {
      for (const auto& [input, run, values] : pieces) {
        std::copy_n(&x[run.item * kColumns + run.first], run.count, static_cast<float*>(values));
      }
    });
    call.start({});
    call.read_prediction(output, [&](const Run& run, const void* values) {
      for (int64_t i = 0; i < run.count; ++i) {
        y[run.item * kColumns + run.first + i] += static_cast<const float*>(values)[i];
      }
    });
  });
  return y;
}

TEST(Engine, RunsAFunctionOnGivenWeightsAlikeOnEveryMesh) {
  const Scratch scratch;
  scratch.write("w/model.safetensors",
                safetensors_bytes({{"w", {"F32", {3}, bytes_of<float>({1, 10, 100})}}}));
  for (const auto& [ways, replicas] : {std::pair{1, 1}, {2, 2}, {3, 1}}) {
    const Program program = scaling_program(ways, replicas, /*trains=*/false);
    cpu::Machine machine({scaling::forward});
    Engine engine(program, prepared(machine, program), alone());
    const GivenWeights weights(program, scratch.path("w"), /*may_lack_tensors=*/false);
    engine.load_weights(&weights, /*seed=*/0);
    EXPECT_THAT(call(engine, "predict"),
                ElementsAre(0, 10, 200, 3, 40, 500, 6, 70, 800, 9, 100, 1100));
  }
}

TEST(Engine, SharesVariablesAmongFunctionsButNotAmongEngines) {
  const Program program = scaling_program(2, 1, /*trains=*/true);
  cpu::Machine one({scaling::step, scaling::forward}), other({scaling::step, scaling::forward});
  Engine stepped(program, prepared(one, program), alone());
  Engine untouched(program, prepared(other, program), alone());
  stepped.load_weights(nullptr, /*seed=*/0);
  untouched.load_weights(nullptr, /*seed=*/0);
  stepped.run("step", [](Invocation& call) { call.start({.step = 5}); });
  EXPECT_EQ(call(stepped, "evaluate").back(), 11 * (2 + 5));
  EXPECT_EQ(call(untouched, "evaluate").back(), 11 * 2);
}

TEST(Engine, NamesAFunctionThatTheProgramLacks) {
  const Program program = scaling_program(1, 1, /*trains=*/false);
  cpu::Machine machine({scaling::forward});
  Engine engine(program, prepared(machine, program), alone());
  EXPECT_THAT([&] { engine.run("step", [](Invocation&) {}); },
              ThrowsMessage<Error>(HasSubstr("no function 'step'")));
}

}  // namespace
}  // namespace meshc::runtime::test
