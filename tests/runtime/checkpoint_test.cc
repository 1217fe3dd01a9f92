#include <cmath>
#include <csignal>

#include "tests/runtime/support/resumable.h"

namespace meshc::runtime::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Checkpoints = Resumable;

/// The first step of `resumed` found what `step` of `unbroken` did.
void expect_same_state(FakeModel& resumed, FakeModel& unbroken, int step) {
  for (int variable = 0; variable < std::ssize(unbroken.program.variables); ++variable) {
    EXPECT_EQ(resumed.variable_seen(variable, 1), unbroken.variable_seen(variable, step));
  }
  EXPECT_EQ(resumed.ids_seen(0, 1), unbroken.ids_seen(0, step));
  EXPECT_EQ(resumed.scalars_seen(0, 1).step, step);
  EXPECT_EQ(resumed.scalars_seen(0, 1).random_key, unbroken.scalars_seen(0, step).random_key);
}

TEST_F(Checkpoints, ResumeFromAnyMeshOnAnyOther) {
  ASSERT_THAT(model->train({"--steps", "20", "--data", scratch.path("text.txt")}), succeeds());
  const std::vector<Layout> layouts = various_layouts();
  int step = 0;
  for (const bool apart : {false, true}) {
    for (const int layout : {0, 1, 2, 3, 4, 1, 3, 0, 2, 4}) {
      const auto job = resumable_model(layouts[layout]);
      job->program.precision = step % 2 == 0 ? "f32" : "bf16";
      ++step;
      ASSERT_THAT(apart ? job->train_apart(until(step)) : job->train(until(step)), succeeds());
      ASSERT_EQ(job->steps_taken(), 1);
      expect_same_state(*job, *model, step);
    }
  }
  EXPECT_EQ(logged_steps(), counting<int>(20, 1));
}

TEST_F(Checkpoints, HoldWholeTensorsAndServeAsInit) {
  ASSERT_THAT(resumable_model(various_layouts()[4])->train(until(1)), succeeds());
  ASSERT_THAT(model->train({"--steps", "2", "--data", scratch.path("text.txt")}), succeeds());
  const RawTensors state =
      parse_safetensors(scratch.read("saved/step-00000001/optimizer.safetensors"));
  EXPECT_EQ(state.size(), 4);
  EXPECT_EQ(state.at("bias.m"), (RawTensor{"F32", {4}, bytes_of(model->variable_seen(3, 2))}));

  const std::vector<float> weights = model->variable_seen(0, 2);
  ASSERT_THAT(model->train({"--steps", "1", "--data", "synthetic", "--init",
                            scratch.path("saved/step-00000001")}),
              succeeds());
  EXPECT_EQ(model->variable_seen(0, 1), weights);
}

TEST_F(Checkpoints, FormatOneStaysReadable) {
  fs::copy(MESHC_SOURCE_DIR "/tests/runtime/fixtures/checkpoint-1", scratch.path("saved"),
           fs::copy_options::recursive);
  ASSERT_THAT(model->train({"--steps", "3", "--data", scratch.path("text.txt")}), succeeds());
  const auto resumed = resumable_model(various_layouts()[2]);
  resumed->program.settings = {{"act", "tanh"}};
  ASSERT_THAT(resumed->train(until(3)), says("resuming after step 2"));
  expect_same_state(*resumed, *model, 3);
}

TEST_F(Checkpoints, TheNewestFewAreKeptAndOneEndsTheJob) {
  scratch.write("saved/notes.txt", "mine");
  scratch.write("saved/.unfinished-1/model.safetensors", "of a killed job");
  ASSERT_THAT(model->train(until(9)), succeeds());
  EXPECT_THAT(saved(), ElementsAre("notes.txt", "step-00000006", "step-00000008", "step-00000009"));
  ASSERT_THAT(model->train(until(13, {"--checkpoint-keep", "2", "--checkpoint-every", "0"})),
              succeeds());
  EXPECT_THAT(saved(), ElementsAre("notes.txt", "step-00000009", "step-00000013"));
}

TEST_F(Checkpoints, TakePrecedenceOverInit) {
  ASSERT_THAT(model->train({"--steps", "0", "--seed", "9", "--save", scratch.path("init")}),
              succeeds());
  const Flags init{"--init", scratch.path("init")};
  ASSERT_THAT(model->train(until(2, init)), succeeds());
  const std::vector<float> before = model->variable_seen(1, 2);
  fs::remove_all(scratch.path("init"));
  ASSERT_THAT(model->train(until(3, init)),
              says("step-00000002, which takes precedence over --init"));
  EXPECT_FLOAT_EQ(model->variable_seen(1, 1)[0], before[0] * 0.999F);
}

TEST_F(Checkpoints, AFinishedJobOnlySavesItsWeights) {
  ASSERT_THAT(model->train(until(3, {"--save", scratch.path("first")})), succeeds());
  const Flags before = saved();
  const Flags again{"--save", scratch.path("again")};
  const Flags without_data{"--steps", "0",     "--checkpoint-dir", scratch.path("saved"),
                           again[0],  again[1]};
  for (const Flags& flags : {until(3, again), until(1, again), without_data}) {
    fs::remove_all(again[1]);
    EXPECT_THAT(model->train(flags), says("takes no step"));
    EXPECT_EQ(model->steps_taken(), 0);
    EXPECT_EQ(scratch.read("again/model.safetensors"), scratch.read("first/model.safetensors"));
    EXPECT_EQ(saved(), before);
    EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3));
  }
}

TEST_F(Checkpoints, MetricsHoldEachStepOnceWhereverTheyWereCut) {
  ASSERT_THAT(model->train(until(4)), succeeds());
  const std::string text = scratch.read("metrics");
  const size_t third = text.find(R"({"step": 3)");
  for (size_t cut = third; cut <= text.size(); cut += cut < third + 12 ? 1 : 11) {
    fs::remove_all(scratch.path("saved/step-00000004"));
    scratch.write("metrics", text.substr(0, cut));
    ASSERT_THAT(model->train(until(4)), succeeds());
    EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4));
    EXPECT_EQ(scratch.read("metrics").substr(0, third), text.substr(0, third));
  }
}

TEST_F(Checkpoints, MetricsKeepWhatOthersWrote) {
  ASSERT_THAT(model->train(until(2)), succeeds());
  for (const auto& [kept, cut] : std::vector<std::pair<std::string, std::string>>{
           {"\n{\"step\": 1}\n# mine\n{\"step\": 2}\n", "{\"step\": 3}\n"},
           {"{\"lr\":1,\"step\":2}\n", "{\"lr\":1,\"step\":3}\n"},
           {"\xEF\xBB\xBF{\"step\": 1}\r\n{\"step\": 2}\r\n", "{\"step\": 3}\r\n"},
           {"{\"step\": 2}\n", "{\"step\": 1"},
           {"{\"step\": 2}\n", std::string(9, '\0')},
           {"{\"step\": 2}", ""},
           {"not metrics\nat all", ""}}) {
    scratch.write("metrics", kept + cut);
    ASSERT_THAT(model->train(until(2)), succeeds());
    EXPECT_EQ(scratch.read("metrics"), kept.ends_with('\n') ? kept : kept + "\n");
  }
}

TEST_F(Checkpoints, AFolderWithoutOneIsNeverPassedOverInSilence) {
  Flags flags{"--steps",          "0", "--checkpoint-dir", scratch.path("typo"), "--save",
              scratch.path("out")};
  const Flags before = scratch.list();
  EXPECT_THAT(model->train(flags), fails_with(1, {"typo holds no checkpoint"}));
  EXPECT_EQ(scratch.list(), before);
  fs::create_directory(scratch.path("typo"));
  EXPECT_THAT(model->train(flags), fails_with(1, {"typo holds no checkpoint"}));
  ASSERT_THAT(model->train(until(1)), says("starts afresh"));
  flags.insert(flags.end(), {"--init", scratch.path("saved/step-00000001")});
  EXPECT_THAT(model->train(flags), says("starts afresh"));
}

TEST_F(Checkpoints, NothingIsWrittenWhereAResumeWouldTakeItForData) {
  scratch.write("data/text.txt", scratch.read("text.txt"));
  fs::create_symlink("data", scratch.path("link"));
  const Flags before = scratch.list();
  for (const auto& [flag, name] : {std::pair{"--checkpoint-dir", "data/saved/"},
                                   {"--checkpoint-dir", "data"},
                                   {"--checkpoint-dir", "link/saved"},
                                   {"--metrics", "data/metrics"},
                                   {"--save", "data/out"}}) {
    EXPECT_THAT(model->train(until(1, {flag, scratch.path(name)}, "data/")),
                fails_with(1, {flag, "is within --data"}));
    EXPECT_EQ(scratch.list(), before);
  }
  const Flags skipped{"--checkpoint-dir", scratch.path("data/_saved")};
  ASSERT_THAT(model->train(until(1, skipped, "data")), succeeds());
  EXPECT_THAT(model->train(until(2, skipped, "data")), says("resuming after step 1"));
}

TEST_F(Checkpoints, ASignalDuringStartUpStopsBeforeTheFirstStep) {
  model->on_prepare = [](int) { std::raise(SIGUSR1); };
  EXPECT_THAT(model->train(until(3)), says("stopped by a signal after step 0", 75));
  model->on_prepare = nullptr;
  EXPECT_THAT(model->train(until(3)), succeeds());
}

TEST_F(Checkpoints, ASignalSavesAndStops) {
  int stop = 0;
  model->on_step = [&](int, int step, Arena&, Collectives&) {
    if (step == stop) std::raise(step == 3 ? SIGTERM : SIGUSR1);
  };
  const Flags flags = until(7, {"--save", scratch.path("out")});
  stop = 3;
  EXPECT_THAT(model->train(flags), says("stopped by a signal after step 3", 75));
  stop = 4;
  EXPECT_THAT(model->train(flags), says("stopped by a signal after step 4", 75));
  EXPECT_THAT(saved(), ElementsAre("step-00000002", "step-00000003", "step-00000004"));
  EXPECT_FALSE(fs::exists(scratch.path("out")));
  stop = 7;
  EXPECT_THAT(model->train(flags), succeeds());
  EXPECT_EQ(logged_steps(), counting<int>(7, 1));
}

TEST_F(Checkpoints, HoldTheLossScaleAndItsStreak) {
  model->program.scales_loss = true;
  model->keeps_arenas = false;
  std::map<int, float> scales;
  model->on_step = [&](int, int step, Arena& arena, Collectives&) {
    scales[step] = at<StepScalars>(arena, 0)->loss_scale;
    if (step == 1 && scales[1] > 8) *at<float>(arena, model->grad_norm_offset()) = NAN;
  };
  ASSERT_THAT(model->train(until(5)), succeeds());
  ASSERT_THAT(model->train(until(2001, {"--checkpoint-every", "0"})), succeeds());
  EXPECT_THAT((std::vector{scales[6], scales[2000], scales[2001]}), ElementsAre(8, 8, 16));
}

TEST_F(Checkpoints, AnotherExperimentIsRefusedByName) {
  ASSERT_THAT(model->train(until(2)), succeeds());
  std::string text = scratch.read("text.txt");
  scratch.write("moved/copy.txt", text);
  text[40] = ' ';
  scratch.write("edited.txt", text);
  EXPECT_THAT(model->train(until(3, {}, "edited.txt")),
              fails_with(1, {"--data is 1 file of 90 bytes", "--allow-changes"}));
  EXPECT_THAT(model->train(until(3, {"--seed", "5"})),
              fails_with(1, {"--seed is 0 there and 5 here"}));
  EXPECT_THAT(model->train(until(3, {"--no-shuffle"})), fails_with(1, {"--no-shuffle"}));
  EXPECT_THAT(resumable_model({}, 2)->train(until(3)),
              fails_with(1, {"the batch size is 4 there and 2 here"}));
  EXPECT_THAT(logged_steps(), ElementsAre(1, 2));
  EXPECT_THAT(model->train(until(3, {"--lr", "0.5"}, "moved")), succeeds());
}

TEST_F(Checkpoints, AnAllowedBatchSizeGoesOnAtTheNextRowAndAllowedDataAtItsFirst) {
  const Flags allowed{"--no-shuffle", "--allow-changes"};
  ASSERT_THAT(model->train(until(2, allowed)), succeeds());
  const auto smaller = resumable_model({}, 1);
  ASSERT_THAT(smaller->train(until(3, allowed)), says("changed: the batch size"));
  EXPECT_EQ(smaller->ids_seen(0, 1), counting<int32_t>(6, 33 + 8 * 6));
  ASSERT_THAT(smaller->train(until(4, {"--no-shuffle"})), succeeds());
  EXPECT_EQ(smaller->ids_seen(0, 1), counting<int32_t>(6, 33 + 9 * 6));
  scratch.write("new.txt", bytes_of(counting<char>(24, 65)));
  ASSERT_THAT(smaller->train(until(5, allowed, "new.txt")), says("changed: --data"));
  EXPECT_EQ(smaller->ids_seen(0, 1), counting<int32_t>(6, 65));
}

TEST_F(Checkpoints, AnotherSettingIsRefusedButAnotherSpellingIsNot) {
  model->program.settings = {{"act", "linear"}};
  ASSERT_THAT(model->train(until(2)), succeeds());
  model->program.settings = {{"act", "tanh"}};
  EXPECT_THAT(model->train(until(3, {"--allow-changes"})),
              fails_with(1, {"another model", "act is linear there and tanh here"}));
  model->program.settings = {{"act", "linear"}};
  model->program.config[0].value = R"("four")";
  model->program.config[0].synonyms = {"4"};
  EXPECT_THAT(model->train(until(3)), says("resuming after step 2"));
}

TEST_F(Checkpoints, ALinkedCopyOfAJobResumesWithoutTouchingTheOriginal) {
  ASSERT_THAT(model->train(until(4)), succeeds());
  fs::remove_all(scratch.path("saved/step-00000004"));
  fs::create_directory(scratch.path("original"));
  for (const std::string name : {"saved", "metrics"}) {
    fs::copy(scratch.path(name), scratch.path("original/" + name),
             fs::copy_options::recursive | fs::copy_options::create_hard_links);
  }
  scratch.write("original/saved/.lock", "its holder");
  const auto original = [&] {
    return scratch.read("original/metrics") + scratch.read("original/saved/.lock") +
           scratch.read("original/saved/step-00000002/model.safetensors");
  };
  const std::string before = original();
  ASSERT_THAT(model->train(until(5, {"--checkpoint-keep", "1"})), says("resuming after step 2"));
  EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(original(), before);
}

TEST_F(Checkpoints, AreNotOverwrittenByAnotherJobsSave) {
  ASSERT_THAT(model->train(until(2)), succeeds());
  EXPECT_THAT(model->train({"--steps", "1", "--data", "synthetic", "--save",
                            scratch.path("saved/step-00000002/")}),
              fails_with(1, {"overwrite the weights of the checkpoint"}));
}

TEST_F(Checkpoints, AnotherModelIsRefusedWhateverTheFlags) {
  ASSERT_THAT(model->train(until(4)), succeeds());
  const auto expect_refusal = [&](const std::string& reason, void (*change)(FakeModel&)) {
    const auto other = resumable_model();
    change(*other);
    EXPECT_THAT(other->train(until(5, {"--allow-changes"})),
                fails_with(1, {"another model", reason}));
  };
  expect_refusal("the optimizer is adamw there and sgd here",
                 [](FakeModel& m) { m.program.optimizer = "sgd"; });
  expect_refusal("the model is fake there", [](FakeModel& m) { m.program.model = "other"; });
  expect_refusal("heads is 4 there and 2 here",
                 [](FakeModel& m) { m.program.config[0].value = "2"; });
  expect_refusal("bias.m is [4]", [](FakeModel& m) { m.program.variables.pop_back(); });
  expect_refusal("and [2, 2] stored", [](FakeModel& m) {
    m.program.variables.pop_back();
    m.add_state("bias.m", {{"a", 2}, {"b", 2}}, {});
  });
  EXPECT_THAT(saved(), ElementsAre("step-00000002", "step-00000004"));
  model->program.config[1].value = "0.2";
  EXPECT_THAT(model->train(until(5)), succeeds());
}

}  // namespace
}  // namespace meshc::runtime::test
