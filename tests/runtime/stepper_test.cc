#include <cmath>
#include <fstream>

#include "runtime/training/loss_scale.h"
#include "tests/runtime/support/resumable.h"

namespace meshc::runtime::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Steps : public Resumable {
 protected:
  Steps() { model = resumable_model(various_layouts()[1]); }

  /// From step `first` on, the gradient overflows at scales above `most`.
  void overflow_above(float most, int first) {
    model->program.scales_loss = true;
    model->on_step = [=, this](int, int step, Arena& arena, Collectives&) {
      if (step < first || at<StepScalars>(arena, 0)->loss_scale <= most) return;
      *at<float>(arena, model->grad_norm_offset()) = INFINITY;
    };
  }
};

TEST_F(Steps, FlagsReachTheTarget) {
  const RunSettings& settings = model->prepared_with;
  ASSERT_THAT(model->train(until(1)), succeeds());
  EXPECT_THAT((std::vector{settings.graphs, settings.tf32, settings.trace}),
              ElementsAre(true, false, false));
  ASSERT_THAT(model->train(until(2, {"--no-graphs", "--tf32", "--trace", scratch.path("trace")})),
              succeeds());
  EXPECT_THAT((std::vector{settings.graphs, settings.tf32, settings.trace}),
              ElementsAre(false, true, true));
}

TEST_F(Steps, AnOverflowRepeatsTheStepOnItsBatchAtHalfTheScale) {
  const auto plain = resumable_model();
  ASSERT_THAT(plain->train({"--steps", "3", "--data", scratch.path("text.txt")}), succeeds());
  overflow_above(0x1p14F, 2);
  for (const bool apart : {false, true}) {
    std::filesystem::remove_all(scratch.path("saved"));
    ASSERT_THAT(apart ? model->train_apart(until(3)) : model->train(until(3)), succeeds());
    ASSERT_EQ(model->steps_taken(), 5);
    int attempt = 0;
    for (const auto& [step, scale] :
         {std::pair{1, 65536}, {2, 65536}, {2, 32768}, {2, 16384}, {3, 16384}}) {
      const StepScalars scalars = model->scalars_seen(3, ++attempt);
      EXPECT_EQ(scalars.loss_scale, scale);
      EXPECT_EQ(scalars.random_key, plain->scalars_seen(0, step).random_key);
      EXPECT_EQ(model->ids_seen(0, attempt), plain->ids_seen(0, step));
    }
    EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3));
    EXPECT_THAT(
        scratch.read("metrics"),
        HasSubstr(
            R"({"step": 2, "loss": 0.5, "grad_norm": 2, "lr": 0.001, "loss_scale": 16384, )"));
  }
}

TEST_F(Steps, WhatNoScaleCuresIsAFault) {
  overflow_above(0.5, 1);
  EXPECT_THAT(model->train(until(3)), fails_with(1, {"gradient is not finite at step 1"}));
  EXPECT_EQ(model->steps_taken(), 17);
  model->on_step = [&](int, int, Arena& arena, Collectives&) {
    *at<float>(arena, model->loss_offset()) = NAN;
    *at<float>(arena, model->grad_norm_offset()) = NAN;
  };
  EXPECT_THAT(model->train(until(3)), fails_with(1, {"loss is not finite at step 1"}));
  EXPECT_EQ(model->steps_taken(), 1);
}

TEST_F(Steps, AFaultInF16NamesItsRange) {
  overflow_above(0.5, 1);
  model->program.precision = "f16";
  EXPECT_THAT(model->train(until(3)), fails_with(1, {"65504", " --precision bf16"}));
  model->program.precision = "f32";
  EXPECT_THAT(model->train(until(3)), fails_with(1, {"65504", "--reduce-precision bf16"}));
}

TEST(LossScale, DoublesAfterAnUnbrokenStreakUpToItsCap) {
  LossScale scale;
  const auto after = [&](int steps) {
    for (int step = 0; step < steps; ++step) scale.count_good_step();
    return scale.value;
  };
  EXPECT_EQ(after(1999), 65536);
  EXPECT_TRUE(scale.halve());
  EXPECT_EQ(after(1999), 32768);
  EXPECT_EQ(after(1), 65536);
  EXPECT_EQ(after(100'000), 0x1p24F);
}

TEST_F(Steps, TheNextBatchIsWrittenBeforeResultsAreRead) {
  model = resumable_model();
  std::vector<int32_t> first_ids;
  model->on_read = [&](Arena& arena, int64_t offset) {
    if (offset != model->loss_offset()) return;
    first_ids.push_back(*at<int32_t>(arena, model->inputs()[0].offset));
  };
  ASSERT_THAT(model->train(until(3, {"--no-shuffle"})), succeeds());
  EXPECT_THAT(first_ids, ElementsAre(33 + 24, 33 + 48, 33 + 48));
}

TEST_F(Steps, AFaultInTheNextBatchKeepsTheLineAndTheCheckpointOfThisOne) {
  std::vector<int32_t> ids(12 * 6);
  const auto write_data = [&] {
    const RawTensor tensor{"I32", {12, 6}, bytes_of(ids)};
    return safetensors_bytes({{"ids", tensor}, {"labels", tensor}});
  };
  const std::string good = write_data();
  ids.back() = 999;
  const std::string bad = write_data();
  model->program.groups = {{0}};
  model->on_step = [](int, int, Arena&, Collectives& collectives) {
    float value = 0;
    collectives.all_reduce(0, Type::f32, Reduction::sum, &value, &value, 1);
  };
  // Data this small is checked whole at the start, so it must go bad afterwards.
  model->on_open = [&](int rank) {
    if (rank == 3) std::fstream(scratch.path("rows.safetensors")) << bad;
  };
  for (const bool apart : {false, true}) {
    std::filesystem::remove_all(scratch.path("saved"));
    scratch.write("rows.safetensors", good);
    const Flags flags = until(3, {"--no-shuffle"}, "rows.safetensors");
    EXPECT_THAT(apart ? model->train_apart(flags) : model->train(flags),
                fails_with(1, {"999 in row 11"}));
    EXPECT_THAT(saved(), ElementsAre("step-00000002"));
    EXPECT_THAT(logged_steps(), ElementsAre(1, 2));
  }
}

}  // namespace
}  // namespace meshc::runtime::test
