#include <cstdio>

#include "runtime/training/progress.h"
#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

using testing::HasSubstr;
using Flags = std::vector<std::string>;

const Layout kGrid{{{"x", 2}, {"y", 3}}, {}};

auto of_training(const StepScalars& s) {
  return std::tuple(s.random_key, s.step, s.learning_rate, s.weight_decay, s.clip_norm, s.beta1,
                    s.beta2, s.epsilon, s.loss_scale, std::to_array(s.coordinate), s.examples,
                    s.data_examples, std::to_array(s.settings));
}

TEST(Flags, ReachEveryDeviceAndLaterOnesWin) {
  FakeModel model(kGrid);
  int threads = 0;
  model.on_prepare = [&](int given) { threads = given; };
  ASSERT_THAT(model.train({"--steps", "1", "--lr", "9", "--steps=010", "--lr", "0.5",
                           "--weight-decay", "0.25", "--clip-norm", "0", "--beta1", "0.75",
                           "--beta2", "0.875", "--epsilon", "1e-6", "--threads", "12"}),
              succeeds());
  EXPECT_EQ(threads, 12);
  EXPECT_EQ(model.steps_taken(), 10);
  const int64_t key = model.scalars_seen(0, 2).random_key;
  EXPECT_THAT(
      of_training(model.scalars_seen(5, 2)),
      testing::FieldsAre(key, 2, 0.5, 0.25, 0, 0.75, 0.875, 1e-6F, 1,
                         testing::ElementsAre(1, 2, 0, 0, 0, 0, 0, 0), 0, 0, testing::Each(0)));
  EXPECT_NE(model.scalars_seen(0, 1).random_key, key);

  ASSERT_THAT(model.train({"--steps", "2", "--seed", "1"}), succeeds());
  EXPECT_THAT(of_training(model.scalars_seen(0, 2)),
              testing::FieldsAre(testing::Ne(key), 2, 1e-3F, 0, 1, 0.9F, 0.999F, 1e-8F, 1,
                                 testing::_, 0, 0, testing::_));
}

TEST(Flags, WrongUsageExitsWithTwo) {
  FakeModel model;
  model.add_tokens(1, 5, 256);
  for (Flags flags : std::vector<Flags>{{"--unknown"},
                                        {"stray"},
                                        {"--lr"},
                                        {"--lr", "-1"},
                                        {"--lr", "nan"},
                                        {"--lr", "1e39"},
                                        {"--lr", "1,5"},
                                        {"--end-lr", "inf"},
                                        {"--steps", "-1"},
                                        {"--steps", "1.5"},
                                        {"--steps", "99999999999999999999"},
                                        {"--seed", "-1"},
                                        {"--beta1", "1"},
                                        {"--beta2", "0.9999999999"},
                                        {"--epsilon", "0"},
                                        {"--clip-norm", "-1"},
                                        {"--weight-decay", "nan"},
                                        {"--warmup-steps", "-1"},
                                        {"--threads", "0"},
                                        {"--schedule", "step"},
                                        {"--decay-end", "5"},
                                        {"--max-samples", "0"},
                                        {"--column", "ids"},
                                        {"--init-partial"},
                                        {"--allow-changes"},
                                        {"--checkpoint-every", "5"},
                                        {"--checkpoint-keep", "0", "--checkpoint-dir", "c"},
                                        {"--trace", "t", "--steps", "0"},
                                        {"--save", ""},
                                        {"--metrics", "--bytes"},
                                        {"--data"},
                                        {"--data", "a.txt"},
                                        {"--stats", "s", "--steps", "0"},
                                        {"--save-gradients", "g", "--steps", "0"}}) {
    const std::string flag = flags[0];
    flags.insert(flags.begin(), {"--data", "synthetic", "--no-shuffle"});
    EXPECT_THAT(model.train(flags), fails_with(2, {flag}));
  }
  EXPECT_THAT(model.train({}), fails_with(2, {"--data is required"}));
  EXPECT_THAT(model.train({"--steps", "0"}), succeeds());
}

TEST(Flags, OnlyHelpComesBeforeTheCheckOfTheMachine) {
  FakeModel model;
  model.add_tokens(1, 5, 256);
  model.on_prepare = [](int) { throw Error("no GPU"); };
  EXPECT_THAT(model.train({"--help"}), testing::FieldsAre(0, HasSubstr("--save-gradients"), ""));
  EXPECT_THAT(model.train({"--init", "none"}), testing::FieldsAre(1, "", "error: no GPU\n"));
}

TEST(Schedule, FollowsItsFormula) {
  const auto expect_rates = [](Flags flags, const std::vector<float>& expected) {
    FakeModel model;
    flags.insert(flags.end(), {"--lr", "8", "--steps", std::to_string(expected.size())});
    ASSERT_THAT(model.train(flags), succeeds());
    for (int step = 1; step <= std::ssize(expected); ++step) {
      EXPECT_FLOAT_EQ(model.scalars_seen(0, step).learning_rate, expected[step - 1])
          << testing::PrintToString(flags) << ", step " << step;
    }
  };
  expect_rates({"--warmup-steps", "4"}, {2, 4, 6, 8, 8});
  expect_rates({"--warmup-steps", "4", "--warmup-start", "-2"}, {6, 8, 8});
  expect_rates({"--warmup-steps", "2", "--warmup-start", "1"}, {0, 4, 8, 8});
  expect_rates({"--schedule", "linear"}, {8});
  expect_rates({"--schedule", "linear", "--end-lr", "2", "--warmup-steps", "2"}, {4, 8, 6, 4, 2});
  expect_rates({"--schedule", "cosine"}, {8, 6, 2, 0});
  expect_rates({"--schedule", "wsd", "--warmup-steps", "2"},
               {4, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 4, 0});
  expect_rates({"--schedule", "polynomial", "--warmup-steps", "2"}, {4, 8, 4, 2, 0});
  expect_rates({"--schedule", "polynomial", "--decay-power", "2"}, {8, 4.5, 2, 0.5, 0});
  expect_rates({"--schedule", "linear", "--decay-start", "2", "--decay-end", "4"}, {8, 8, 4, 0, 0});
  expect_rates({"--schedule", "polynomial", "--decay-start", "2", "--decay-end", "4"},
               {12, 8, 4, 0, 0});
  expect_rates({"--schedule", "rsqrt", "--end-lr", "5", "--warmup-steps", "2"},
               {4, 8, 6.5319726, 5.6568542, 5.0596443, 5});
}

TEST(Devices, AtMost256ShareAProcess) {
  EXPECT_THAT(FakeModel({{{"x", 256}}, {}}).train({"--steps", "2"}), succeeds());
  EXPECT_THAT(FakeModel({{{"x", 257}}, {}}).train({}), fails_with(1, {"257", "limit of 256"}));
}

TEST(Devices, OneFailureEndsAllWithItsOwnMessage) {
  FakeModel model(kGrid);
  model.program.groups = {{0}, {1}};
  for (int culprit = 0; culprit < 6; ++culprit) {
    model.on_open = nullptr;
    model.on_step = [&](int rank, int step, Arena&, Collectives& collectives) {
      if (rank == culprit && step == 3) throw Error("on fire");
      float value = 0;
      for (const int group : {0, 1}) {
        collectives.all_reduce(group, Type::f32, Reduction::sum, &value, &value, 1);
      }
    };
    EXPECT_THAT(model.train({}), fails_with(1, {"on fire"}));
    model.on_open = [&](int rank) {
      if (rank == culprit) throw std::bad_alloc();
    };
    EXPECT_THAT(model.train({}), fails_with(1, {"out of memory"}));
  }
}

TEST(Stats, CountOneStepOfOneDevice) {
  FakeModel model(kGrid);
  model.program.groups = {{1}, {1, 0}};
  model.on_step = [](int rank, int, Arena&, Collectives& collectives) {
    const std::vector<int64_t> in(100);
    std::vector<int64_t> out(100);
    collectives.all_reduce(1, Type::f32, Reduction::sum, in.data(), out.data(), 5);
    collectives.all_gather(0, Type::u8, in.data(), out.data(), 5);
    collectives.reduce_scatter(0, Type::f32, in.data(), out.data(), 5);
    collectives.all_to_all(1, Type::i64, in.data(), out.data(), 5);
    collectives.permute(0, Type::i32, in.data(), out.data(), 5, rank % 3, rank % 3);
    collectives.all_reduce(1, Type::f32, Reduction::max, in.data(), out.data(), 5);
  };
  const Scratch scratch;
  ASSERT_THAT(model.train({"--steps", "3", "--stats", scratch.path("stats")}), succeeds());
  EXPECT_EQ(scratch.read("stats"),
            R"({"device":0,"arena_bytes":)" + std::to_string(model.program.arena_bytes) +
                R"(,"collectives":[)"
                R"({"kind":"all_reduce","axes":["y","x"],"elements":5,"bytes":20,"count":2},)"
                R"({"kind":"all_gather","axes":["y"],"elements":5,"bytes":5,"count":1},)"
                R"({"kind":"reduce_scatter","axes":["y"],"elements":15,"bytes":60,"count":1},)"
                R"({"kind":"all_to_all","axes":["y","x"],"elements":30,"bytes":240,"count":1},)"
                R"({"kind":"permute","axes":["y"],"elements":5,"bytes":20,"count":1}]})"
                "\n");
}

TEST(Progress, PlainLinesAreThrottled) {
  const auto lines_for = [](const FakeModel& model) {
    testing::internal::CaptureStderr();
    Progress progress(model.program, 5, stderr);
    for (int step = 1; step <= 5; ++step) progress.report(step, 1.5, step == 1 ? 1000 : 2);
    return testing::internal::GetCapturedStderr();
  };
  FakeModel model;
  model.add_floats("x", {{"batch", 40}, {"io", 7}});
  EXPECT_THAT(lines_for(model), HasSubstr(" 20 examples/s"));
  model.add_tokens(40, 100, 256);
  EXPECT_EQ(lines_for(model),
            "step 1/5  loss 1.5000  4 tokens/s  1:06:40 left\n"
            "step 4/5  loss 1.5000  2000 tokens/s  0:00:02 left\n"
            "step 5/5  loss 1.5000  2000 tokens/s  0:00:00 left\n");
}

}  // namespace
}  // namespace meshc::runtime::test
