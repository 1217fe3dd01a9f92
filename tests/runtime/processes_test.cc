#include "runtime/training/stop_signal.h"
#include "tests/runtime/support/resumable.h"

namespace meshc::runtime::test {
namespace {

using testing::HasSubstr;

class Processes : public Resumable {
 protected:
  Processes() { model = resumable_model(various_layouts()[4]); }

  Flags saving_in(const std::string& folder) const {
    return {"--steps",          "3",
            "--data",           scratch.path("text.txt"),
            "--save",           scratch.path(folder),
            "--save-gradients", scratch.path(folder + "/gradients"),
            "--stats",          scratch.path(folder + "/stats"),
            "--metrics",        scratch.path("metrics")};
  }
};

TEST_F(Processes, WriteWhatOneProcessWrites) {
  ASSERT_THAT(model->train(saving_in("one")), succeeds());
  const Outcome outcome = model->train_apart(saving_in("many"));
  ASSERT_THAT(outcome, succeeds());
  for (const std::string name : {"model.safetensors", "config.json", "gradients", "stats"}) {
    EXPECT_EQ(scratch.read("many/" + name), scratch.read("one/" + name)) << name;
  }
  EXPECT_EQ(scratch.list().size(), 12);
  EXPECT_THAT(logged_steps(), testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(outcome.err, testing::MatchesRegex("step 1/3[^\n]*\nstep 3/3[^\n]*\n"));
}

TEST_F(Processes, ReplicasShareTheWriting) {
  FakeModel replicated({{{"x", 2}, {"y", 2}}, {{"columns", {1}}}});
  constexpr int64_t kRows = 1 << 11, kColumns = 1 << 10;
  replicated.add_parameter("large", {{"rows", kRows + 1}, {"columns", kColumns}},
                           {Initializer::Kind::uniform, 0, 1});
  FakeModel single;
  single.add_parameter("large", {{"rows", kRows + 1}, {"columns", kColumns}},
                       {Initializer::Kind::uniform, 0, 1});
  ASSERT_THAT(single.train({"--steps", "0", "--save", scratch.path("one")}), succeeds());
  ASSERT_THAT(replicated.train_apart({"--steps", "0", "--save", scratch.path("many")}), succeeds());
  EXPECT_TRUE(scratch.read("one/model.safetensors") == scratch.read("many/model.safetensors"));
  EXPECT_THAT(replicated.bytes_read, testing::Each(single.bytes_read[0] / 4));

  FakeModel small({{{"x", 4}}, {}});
  for (const char* name : {"a", "b", "c", "d"}) small.add_parameter(name, {{"rows", 10}}, {});
  ASSERT_THAT(small.train({"--steps", "0", "--save", scratch.path("small")}), succeeds());
  EXPECT_THAT(small.bytes_read, testing::Each(40));
}

TEST_F(Processes, ARankThatDiffersIsNamedBeforeTheFirstStep) {
  const std::string other = scratch.write("other.txt", std::string(90, 'x'));
  for (const auto& [flags, difference] : std::vector<std::pair<Flags, std::string>>{
           {{"--seed", "1"}, "--seed is 1 on rank 4 and 0 on rank 0"},
           {{"--steps", "9"}, "--steps is 9 on rank 4 and 3 on rank 0"},
           {{"--schedule", "cosine"}, "--schedule is cosine on rank 4"},
           {{"--checkpoint-every", "1"}, "--checkpoint-every is 1 on rank 4"},
           {{"--save", scratch.path("out")}, "--save is given on rank 4 and absent on rank 0"},
           {{"--data", other}, "--data is 2 files of 180 bytes"}}) {
    EXPECT_THAT(model->train_apart(until(3), {{4, flags}}), fails_with(1, {difference}));
    EXPECT_EQ(model->steps_taken(), 0);
  }
  for (const std::string seed : {"0", "1"}) {
    ASSERT_THAT(model->train({"--steps", "0", "--seed", seed, "--save", scratch.path(seed)}),
                succeeds());
  }
  EXPECT_THAT(model->train_apart(until(3, {"--init", scratch.path("0")}),
                                 {{2, {"--init", scratch.path("1")}}}),
              fails_with(1, {"--init is 1 file", "on rank 2"}));
}

TEST_F(Processes, AFolderThatOneCannotSeeIsNamedBeforeTheFirstStep) {
  scratch.write("local/file", "");
  for (const char* flag : {"--save", "--checkpoint-dir"}) {
    EXPECT_THAT(model->train_apart(until(3, {flag, scratch.path("shared")}),
                                   {{5, {flag, scratch.path("local")}}}),
                fails_with(1, {"rank 5: cannot write", "all ranks must share"}));
    EXPECT_EQ(model->steps_taken(), 0);
  }
}

class SignalledPeer final : public World {
 public:
  int process() const override { return 0; }
  int processes() const override { return 2; }
  void report_progress() override {}
  std::vector<std::string> exchange(std::string_view, std::string_view text) override {
    ++talks;
    return {std::string(text), is_signalled ? "!" : "."};
  }

  int talks = 0;
  bool is_signalled = false;
};

TEST(StopSignal, QuickStepsSeldomTalkAndOneRankStopsAll) {
  SignalledPeer world;
  StopSignal stop(world);
  int64_t step = 0;
  for (; step < 100'000; ++step) ASSERT_FALSE(stop.is_agreed(step, /*must_talk=*/false));
  EXPECT_LT(world.talks, 1000);
  world.is_signalled = true;
  const int64_t deadline = 3 * step;
  while (!stop.is_agreed(step, /*must_talk=*/false)) ASSERT_LT(++step, deadline);
  EXPECT_TRUE(stop.is_agreed(step, /*must_talk=*/true));
}

class Traces : public Processes {
 protected:
  Outcome trace(int steps, bool apart) {
    const Flags flags{"--steps", std::to_string(steps), "--data", "synthetic",
                      "--trace", scratch.path("trace")};
    return apart ? model->train_apart(flags) : model->train(flags);
  }
};

TEST_F(Traces, HoldAllRanksAndNameTheSlowest) {
  using enum Interval::Activity;
  model->intervals_of = [](int rank, int step) {
    constexpr int64_t kMillisecond = 1'000'000;
    const int64_t begin = (1000 + 100 * step) * kMillisecond, end = begin + 20 * kMillisecond;
    const int64_t ready = begin + (step == 1 ? 1 : (rank == 4 ? 16 : 10)) * kMillisecond;
    return std::vector<Interval>{{compute, "a\"b\\c\n\xff", begin, ready},
                                 {Interval::Activity::wait, "sum", ready, end},
                                 {exchange, "sum", ready, end}};
  };
  const Outcome outcome = trace(3, /*apart=*/false);
  EXPECT_EQ(outcome.out,
            "trace of steps 1 to 3; per step and rank, over steps 2 to 3:\n"
            "  compute                11.000 ms\n"
            "  exposed communication  9.000 ms\n"
            "  slowest                rank 4 (x=1, y=1), which computes for 16.000 ms\n");
  const std::string text = scratch.read("trace");
  EXPECT_THAT(text, HasSubstr(R"("name":"a\"b\\c\n)"
                              "\uFFFD"
                              R"(","cat":"compute","pid":5,"tid":0,"ts":0.000,"dur":1000.000)"));
  EXPECT_THAT(
      text,
      HasSubstr(
          R"("name":"sum","cat":"communication","pid":4,"tid":1,"ts":216000.000,"dur":4000.000)"));
  EXPECT_EQ(trace(3, /*apart=*/true).out, outcome.out);
  EXPECT_EQ(scratch.read("trace"), text);
}

TEST_F(Traces, OfLongJobsEndAtAWholeStep) {
  model->intervals_of = [](int, int step) {
    return std::vector<Interval>(step < 3 ? 1 : 50'000,
                                 {Interval::Activity::compute, "k", 0, 1000});
  };
  EXPECT_THAT(trace(4, /*apart=*/false).out,
              HasSubstr("trace of steps 1 to 2; per step and rank, over steps 2 to 4"));
  EXPECT_LT(scratch.read("trace").size(), 10'000);
}

}  // namespace
}  // namespace meshc::runtime::test
