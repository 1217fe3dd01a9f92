#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

namespace fs = std::filesystem;
using Flags = std::vector<std::string>;

const char* const kTwoSteps =
    R"(\{"step": 1, "loss": 1, "grad_norm": 2, "lr": 0.001, "step_seconds": [-.0-9e]+\})"
    "\n"
    R"(\{"step": 2, "loss": 0.5, "grad_norm": 2, "lr": 0.001, "step_seconds": [-.0-9e]+\})"
    "\n";

class OutputFiles : public testing::Test {
 protected:
  OutputFiles() {
    model.add_tokens(2, 5, 256);
    model.add_parameter("w", {{"rows", 1000}}, {Initializer::Kind::constant, 1});
    model.program.config = {{"heads", "4", true, ""}};
    scratch.write("text.txt", "some text to train on");
  }

  /// Takes pairs of a flag and a name in the scratch folder.
  Outcome train(Flags flags) {
    for (size_t i = 1; i < flags.size(); i += 2) {
      if (!flags[i].starts_with('/')) flags[i] = scratch.path(flags[i]);
    }
    flags.insert(flags.end(), {"--steps", "2", "--data", scratch.path("text.txt")});
    return model.train(flags);
  }

  /// Trains into files that exist already, and checks that the failure changes none.
  Outcome train_over_old_files(Flags flags = {}) {
    const Flags old_files{"stats", "gradients", "out/model.safetensors", "out/config.json"};
    for (const std::string& name : old_files) scratch.write(name, "old");
    scratch.write("metrics", "old");
    const Flags before = scratch.list();
    flags.insert(flags.begin(), {"--metrics", "metrics", "--stats", "stats", "--save-gradients",
                                 "gradients", "--save", "out"});
    Outcome outcome = train(flags);
    EXPECT_EQ(scratch.list(), before);
    for (const std::string& name : old_files) EXPECT_EQ(scratch.read(name), "old") << name;
    return outcome;
  }

  void spoil(int64_t offset, int bad_step, float value) {
    model.on_step = [=](int, int step, Arena& arena, Collectives&) {
      if (step == bad_step) *at<float>(arena, offset) = value;
    };
  }

  Scratch scratch;
  FakeModel model{{{{"x", 2}}, {{"rows", {0}}}}};
};

TEST_F(OutputFiles, MetricsAreFlushedEachStep) {
  scratch.write("metrics", std::string(1000, 'x'));
  model.on_step = [&](int, int step, Arena&, Collectives&) {
    EXPECT_EQ(std::ranges::count(scratch.read("metrics"), '\n'), step - 1);
  };
  ASSERT_THAT(train({"--metrics", "metrics"}), succeeds());
  EXPECT_THAT(scratch.read("metrics"), testing::MatchesRegex(kTwoSteps));
}

TEST_F(OutputFiles, MetricsGoToStandardOutputOrAPipe) {
  EXPECT_THAT(train({"--metrics", "/dev/stdout"}).out, testing::MatchesRegex(kTwoSteps));

  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  const int reader = open(scratch.path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_THAT(train({"--metrics", "pipe"}), succeeds());
  std::array<char, 1000> text{};
  EXPECT_GT(read(reader, text.data(), text.size() - 1), 0);
  EXPECT_THAT(text.data(), testing::MatchesRegex(kTwoSteps));

  model.on_step = [&](int rank, int step, Arena&, Collectives&) {
    if (rank == 0 && step == 2) close(reader);
  };
  EXPECT_THAT(train({"--metrics", "pipe"}), fails_with(1, {"Broken pipe"}));
}

TEST_F(OutputFiles, TheFolderOfSaveIsMadeAndMayHoldOthers) {
  ASSERT_THAT(train({"--save", "a/b/", "--metrics", "a/b/metrics"}), succeeds());
  EXPECT_THAT(scratch.list(), testing::ElementsAre("a", "a/b", "a/b/config.json", "a/b/metrics",
                                                   "a/b/model.safetensors", "text.txt"));
}

TEST_F(OutputFiles, ReplacingKeepsPermissions) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(scratch.write("gradients", "old"), kPrivate);
  ASSERT_THAT(train({"--save-gradients", "gradients"}), succeeds());
  EXPECT_TRUE(parse_safetensors(scratch.read("gradients")).contains("w"));
  EXPECT_EQ(fs::status(scratch.path("gradients")).permissions(), kPrivate);
}

TEST_F(OutputFiles, LinksAreReplacedAndTheirStoreIsUntouched) {
  const Flags names{"out/model.safetensors", "out/config.json", "out/metrics", "out/stats",
                    "out/gradients",         "out/trace"};
  const std::string blob = scratch.write("store/blob", "shared");
  fs::permissions(blob, fs::perms::owner_read);
  for (const bool is_hard : {false, true}) {
    fs::remove_all(scratch.path("out"));
    fs::create_directory(scratch.path("out"));
    for (const std::string& name : names) {
      if (is_hard) {
        fs::create_hard_link(blob, scratch.path(name));
      } else {
        fs::create_symlink("../store/blob", scratch.path(name));
      }
    }
    ASSERT_THAT(train({"--save", "out", "--metrics", "out/metrics", "--stats", "out/stats",
                       "--save-gradients", "out/gradients", "--trace", "out/trace"}),
                succeeds());
    EXPECT_EQ(scratch.read("store/blob"), "shared");
    for (const std::string& name : names) EXPECT_NE(scratch.read(name), "shared") << name;
    EXPECT_THAT(scratch.read("out/metrics"), testing::MatchesRegex(kTwoSteps));
  }
}

TEST_F(OutputFiles, SaveMayReplaceLinksToInitButNotWhatInitLinksTo) {
  ASSERT_THAT(train({"--save", "in"}), succeeds());
  const std::string original = scratch.read("in/model.safetensors");
  const auto link_folder = [&](const char* from, const char* to, fs::copy_options kind) {
    fs::copy(scratch.path(from), scratch.path(to), kind | fs::copy_options::recursive);
  };
  link_folder("in", "hard", fs::copy_options::create_hard_links);
  fs::create_directory(scratch.path("soft"));
  fs::create_symlink("../hard/model.safetensors", scratch.path("soft/model.safetensors"));
  for (const char* folder : {"soft", "hard"}) {
    EXPECT_THAT(train({"--init", "soft", "--save", folder}),
                fails_with(1, {"would overwrite the input"}));
  }
  for (const std::string folder : {"soft", "hard"}) {
    ASSERT_THAT(train({"--init", "in", "--save", folder}), succeeds());
    EXPECT_NE(scratch.read(folder + "/model.safetensors"), original);
    EXPECT_EQ(scratch.read("in/model.safetensors"), original);
  }
}

TEST_F(OutputFiles, ADescriptorsNameStandsForItsFile) {
  const int file = open(scratch.write("metrics", "old").c_str(), O_WRONLY);
  EXPECT_THAT(train({"--metrics", "/dev/fd/" + std::to_string(file)}), succeeds());
  close(file);
  EXPECT_THAT(scratch.read("metrics"), testing::MatchesRegex(kTwoSteps));
}

TEST_F(OutputFiles, SaveReplacesShardsOnceItHasSucceeded) {
  for (const char* name : {"out/a.safetensors", "out/model-00002-of-00003.safetensors",
                           "out/mine.safetensors", "out/pytorch_model.bin", "b.safetensors"}) {
    scratch.write(name, "old");
  }
  scratch.write("out/model.safetensors.index.json",
                R"({"weight_map": {"a": "a.safetensors", "b": "../b.safetensors",
                                   "w": "model.safetensors"}})");
  const Flags before = scratch.list();
  spoil(model.loss_offset(), 2, NAN);
  EXPECT_THAT(train({"--save", "out"}), fails_with(1, {"not finite"}));
  EXPECT_EQ(scratch.list(), before);

  model.on_step = nullptr;
  const Outcome outcome = train({"--save", "out"});
  ASSERT_THAT(outcome, succeeds());
  EXPECT_THAT(outcome.err, testing::HasSubstr("which stay: pytorch_model.bin"));
  EXPECT_THAT(scratch.list(), testing::ElementsAre("b.safetensors", "out", "out/config.json",
                                                   "out/mine.safetensors", "out/model.safetensors",
                                                   "out/pytorch_model.bin", "text.txt"));
}

TEST_F(OutputFiles, SaveRemovesNoShardOfInit) {
  model.program.config.clear();
  ASSERT_THAT(train({"--save", "in"}), succeeds());
  fs::rename(scratch.path("in/model.safetensors"), scratch.path("in/a.safetensors"));
  scratch.write("in/model.safetensors.index.json", R"({"weight_map": {"w": "a.safetensors"}})");
  EXPECT_THAT(train({"--init", "in", "--save", "in"}), fails_with(1, {"overwrite the input"}));
}

TEST_F(OutputFiles, UntrainedWeightsReplaceNoOthers) {
  for (const std::string name :
       {"model.safetensors", "model-00001-of-00002.safetensors", "pytorch_model.bin"}) {
    const std::string path = scratch.write("out/" + name, "trained");
    const Flags flags{"--steps", "0", "--save", scratch.path("out")};
    EXPECT_THAT(model.train(flags), fails_with(1, {"untrained", "--init"}));
    EXPECT_THAT(model.train_apart(flags), testing::Field(&Outcome::status, 1));
    EXPECT_EQ(read_file(path), "trained");
    fs::remove(path);
  }
  scratch.write("out/notes.txt", "mine");
  EXPECT_THAT(model.train({"--steps", "0", "--save", scratch.path("out")}), succeeds());
}

TEST_F(OutputFiles, AJobThatSavesNothingSaysSoFirst) {
  EXPECT_THAT(train({}).err, testing::ContainsRegex("will not be saved[^\n]*\nstep 1/2"));
  for (const char* flag : {"--save", "--checkpoint-dir"}) {
    EXPECT_THAT(train({flag, "out"}).err, testing::Not(testing::HasSubstr("not be saved")));
  }
}

TEST_F(OutputFiles, UnwritablePathsFailBeforeTheFirstStep) {
  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  fs::create_symlink("loop", scratch.path("loop"));
  for (const Flags& flags : std::vector<Flags>{{"--metrics", "none/file"},
                                               {"--metrics", "out"},
                                               {"--metrics", "loop"},
                                               {"--stats", "none/file"},
                                               {"--stats", "none/"},
                                               {"--stats", std::string(300, 'n')},
                                               {"--save-gradients", "out"},
                                               {"--save-gradients", "pipe"},
                                               {"--save", "text.txt"},
                                               {"--save", "text.txt/folder"}}) {
    EXPECT_THAT(train_over_old_files(flags), fails_with(1, {"cannot", flags[1]}));
    EXPECT_EQ(model.steps_taken(), 0);
    EXPECT_EQ(scratch.read("metrics"), "old");
  }
}

TEST_F(OutputFiles, NoOutputOverwritesAnInput) {
  ASSERT_THAT(train({"--save", "in"}), succeeds());
  fs::create_symlink("text.txt", scratch.path("soft"));
  fs::create_hard_link(scratch.path("text.txt"), scratch.path("hard"));
  fs::create_symlink("in", scratch.path("alias"));
  for (Flags flags : std::vector<Flags>{{"--metrics", "text.txt"},
                                        {"--metrics", "soft"},
                                        {"--metrics", "hard"},
                                        {"--save-gradients", "in/../text.txt"},
                                        {"--stats", "in/config.json"},
                                        {"--save", "in"},
                                        {"--save", "alias"}}) {
    flags.insert(flags.end(), {"--init", "in"});
    EXPECT_THAT(train(flags), fails_with(1, {flags[0] + " would overwrite the input"}));
  }
}

TEST_F(OutputFiles, NoOutputOverwritesAnother) {
  fs::create_symlink(".", scratch.path("link"));
  EXPECT_THAT(train({"--metrics", "link/future", "--stats", "future"}),
              fails_with(1, {"would both write"}));
  EXPECT_THAT(train({"--save", "new/out", "--save-gradients", "new/out/model.safetensors"}),
              fails_with(1, {"would both write"}));
  EXPECT_THAT(train({"--save", "new", "--metrics", "new"}), fails_with(1, {"Is a directory"}));
  EXPECT_THAT(scratch.list(), testing::ElementsAre("link", "text.txt"));
}

TEST_F(OutputFiles, AFaultBeforeTheFirstResultKeepsOldMetrics) {
  EXPECT_THAT(train_over_old_files({"--data", "none.txt"}), fails_with(1, {"none.txt"}));
  EXPECT_EQ(scratch.read("metrics"), "old");
  spoil(model.loss_offset(), 1, NAN);
  EXPECT_THAT(train_over_old_files(), fails_with(1, {"loss is not finite at step 1"}));
  EXPECT_EQ(scratch.read("metrics"), "old");
}

TEST_F(OutputFiles, DivergenceSavesNothing) {
  spoil(model.grad_norm_offset(), 2, INFINITY);
  EXPECT_THAT(train_over_old_files(), fails_with(1, {"gradient is not finite at step 2", "--lr"}));
  EXPECT_EQ(std::ranges::count(scratch.read("metrics"), '\n'), 1);
  spoil(model.program.variables[0].offset, 2, INFINITY);
  EXPECT_THAT(train_over_old_files(), fails_with(1, {"'w' is not finite"}));
}

TEST_F(OutputFiles, AFailedWriteKeepsTheOldFiles) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small{3000, usual.rlim_max};
  model.on_step = [&](int, int step, Arena&, Collectives&) {
    if (step == 2) setrlimit(RLIMIT_FSIZE, &small);
  };
  const Outcome outcome = train_over_old_files();
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(outcome, fails_with(1, {"model.safetensors", "File too large"}));
}

}  // namespace
}  // namespace meshc::runtime::test
