#include <filesystem>
#include <sstream>

#include "runtime/prediction/predict.h"
#include "runtime/training/train.h"
#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scaling_program.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

using testing::HasSubstr;

class Predicting : public testing::Test {
 protected:
  using Words = std::vector<std::string>;

  static Outcome by_predict_build(const Words& flags, int ways = 1) {
    const Program program = scaling_program(ways, 2, /*trains=*/false);
    cpu::Machine machine({scaling::forward});
    return run_client(predict, program, machine, flags);
  }

  static Outcome by_training_build(const Words& flags) {
    const Program program = scaling_program(1, 1, /*trains=*/true);
    cpu::Machine machine({scaling::step, scaling::forward});
    return run_client(train, program, machine, flags);
  }

  /// Of the first row, whose x is 0, 1, 2.
  std::string first_prediction(Words flags) {
    flags.insert(flags.end(), {"--data", rows, "--eval-rows", "1", "--predict", out});
    EXPECT_THAT(by_predict_build(flags), succeeds());
    return read_file(out);
  }

  const Scratch scratch;
  const std::string rows =
      scratch.write("rows.safetensors",
                    safetensors_bytes({{"x", {"F32", {7, 3}, bytes_of(counting<float>(21))}}}));
  const std::string weights_file =
      scratch.write("w/model.safetensors",
                    safetensors_bytes({{"w", {"F32", {3}, bytes_of<float>({1, 10, 100})}},
                                       {"only_in_the_loss", {"F32", {1}, bytes_of<float>({0})}}}));
  const std::string weights = scratch.path("w"), out = scratch.path("out.jsonl");
};

TEST_F(Predicting, TheTrainingBuildsCommandGivesTheSameFileOnEveryMesh) {
  for (const std::string& file : {out, scratch.path("out.safetensors")}) {
    const Words flags{"--init", weights, "--steps", "0", "--eval-data", rows, "--predict", file};
    ASSERT_THAT(by_training_build(flags), succeeds());
    const std::string expected = read_file(file);
    for (const int ways : {1, 2, 3}) {
      std::filesystem::remove(file);
      ASSERT_THAT(by_predict_build(flags, ways), succeeds());
      EXPECT_EQ(read_file(file), expected);
    }
  }
  EXPECT_THAT(read_file(out), testing::EndsWith("{\"row\": 6, \"y\": [18, 190, 2000]}\n"));
}

TEST_F(Predicting, TakesTheNewestWholeCheckpointAndChangesNone) {
  const std::string saved = scratch.path("saved");
  const Words flags{"--checkpoint-dir", saved, "--init", weights};
  EXPECT_EQ(first_prediction(flags), "{\"row\": 0, \"y\": [0, 10, 200]}\n");
  ASSERT_THAT(by_training_build({"--data", rows, "--steps", "2", "--checkpoint-dir", saved,
                                 "--checkpoint-every", "1"}),
              succeeds());
  EXPECT_EQ(first_prediction(flags), "{\"row\": 0, \"y\": [0, 5, 10]}\n");
  scratch.write("saved/step-00000002/model.safetensors", read_file(weights_file));
  const Words before = scratch.list();
  EXPECT_EQ(first_prediction(flags), "{\"row\": 0, \"y\": [0, 3, 6]}\n");
  EXPECT_THAT(by_predict_build({"--checkpoint-dir", saved, "--data", rows, "--predict",
                                saved + "/step-00000001/model.safetensors"}),
              fails_with(1, {"belongs to the checkpoints"}));
  EXPECT_EQ(scratch.list(), before);
}

TEST_F(Predicting, AFaultLeavesEveryFileAsItWas) {
  const Words before = scratch.list();
  EXPECT_THAT(by_predict_build({"--data", rows, "--predict", out}),
              fails_with(1, {"untrained weights", "--init"}));
  EXPECT_THAT(by_predict_build({"--data", rows, "--predict", out, "--checkpoint-dir", out + "s"}),
              fails_with(1, {"holds no checkpoint"}));
  for (const std::string& input : {rows, weights_file}) {
    EXPECT_THAT(by_predict_build({"--init", weights, "--data", rows, "--predict", input}),
                fails_with(1, {"would overwrite the input " + input}));
  }
  EXPECT_EQ(scratch.list(), before);
}

TEST_F(Predicting, WrongUsageExitsWithTwo) {
  EXPECT_THAT(by_predict_build({"--predict", out}), fails_with(2, {"--data is required"}));
  EXPECT_THAT(by_predict_build({"--data", rows}), fails_with(2, {"--predict is required"}));
  EXPECT_THAT(by_predict_build({"--data", rows, "--eval-data", rows}), fails_with(2, {"excludes"}));
  EXPECT_THAT(by_predict_build({"--steps", "1"}), fails_with(2, {"--steps 1", "--for train"}));
}

TEST_F(Predicting, EachFlagOfTrainingIsOfferedOrRefusedWithTheRemedy) {
  const std::string own = by_predict_build({"--help"}).out;
  std::istringstream all(by_training_build({"--help"}).out);
  int refused = 0;
  for (std::string line; std::getline(all, line);) {
    if (!line.starts_with("  --")) continue;
    const std::string flag = line.substr(2, line.find(' ', 2) - 2);
    if (own.find("\n  " + flag + " ") != std::string::npos) continue;
    EXPECT_THAT(by_predict_build({flag + "=1"}), fails_with(2, {flag + "=1", "--for train"}));
    ++refused;
  }
  EXPECT_GT(refused, 20);
}

TEST_F(Predicting, InspectsDataWithoutWeights) {
  const Outcome outcome =
      by_predict_build({"--data", rows, "--check-data", "--print-examples", "1"});
  EXPECT_THAT(outcome, succeeds());
  EXPECT_THAT(outcome.out, HasSubstr("7 rows, 0 skipped"));
  EXPECT_THAT(outcome.out, HasSubstr(R"({"source_row":0,"x":[0.0,1.0,2.0]})"));
}

}  // namespace
}  // namespace meshc::runtime::test
