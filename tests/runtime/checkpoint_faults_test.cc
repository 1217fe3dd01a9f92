#include <unistd.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "runtime/base/files/fingerprint.h"
#include "runtime/client/checkpoints/folder.h"
#include "runtime/client/checkpoints/manifest.h"
#include "tests/runtime/support/resumable.h"

namespace meshc::runtime::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;

class CheckpointFaults : public Resumable {
 protected:
  void SetUp() override { ASSERT_THAT(model->train(until(4)), succeeds()); }

  /// Takes no step, and so changes nothing.
  void expect_fallback(FakeModel& job, const std::string& file, bool apart = false) {
    const Flags flags{"--steps", "0", "--checkpoint-dir", scratch.path("saved")};
    EXPECT_THAT(apart ? job.train_apart(flags) : job.train(flags),
                AllOf(says("step-00000004 is damaged"), says(file), says("resuming after step 2")));
  }
};

TEST_F(CheckpointFaults, AMissingOrShortFileIsNamed) {
  for (const char* file :
       {"model.safetensors", "optimizer.safetensors", "config.json", "checkpoint.json"}) {
    const std::string name = std::string("saved/step-00000004/") + file, whole = scratch.read(name);
    for (const size_t size : {size_t{0}, whole.size() / 2, whole.size() - 2}) {
      scratch.write(name, whole.substr(0, size));
      expect_fallback(*model, name);
    }
    fs::remove(scratch.path(name));
    expect_fallback(*model, name);
    scratch.write(name, whole);
  }
}

TEST_F(CheckpointFaults, AnyFlippedBitOfATensorIsFoundOnAnyMesh) {
  std::mt19937 random(1);
  const std::vector<Layout> layouts = various_layouts();
  for (const auto& [file, elements] : {std::pair{"model", 64}, {"optimizer", 19}}) {
    const std::string name = std::string("saved/step-00000004/") + file + ".safetensors";
    const std::string whole = scratch.read(name);
    for (int element = 0; element < elements; ++element) {
      std::string bytes = whole;
      bytes[bytes.size() - 1 - 4 * element - random() % 4] ^= 1 << random() % 8;
      scratch.write(name, bytes);
      expect_fallback(*resumable_model(layouts[random() % layouts.size()]), name, element % 4 == 0);
    }
    std::string swapped = whole;
    std::rotate(swapped.end() - 8, swapped.end() - 4, swapped.end());
    scratch.write(name, swapped);
    expect_fallback(*model, name);
    scratch.write(name, whole);
  }
}

TEST_F(CheckpointFaults, AnEditedManifestIsDamageAndANewerFormatIsRefused) {
  const std::string name = "saved/step-00000004/checkpoint.json", whole = scratch.read(name);
  const auto edit = [&](const std::string& from, const std::string& to) {
    scratch.write(name, std::string(whole).replace(whole.find(from), from.size(), to));
  };
  edit(R"("data_position": 16)", R"("data_position": 17)");
  expect_fallback(*model, name);
  edit("adamw", "adamx");
  expect_fallback(*model, name);
  auto partial = nlohmann::json::parse(whole);
  partial["files"].erase("optimizer.safetensors");
  scratch.write(name, text_with_checksum(partial));
  expect_fallback(*model, "does not list optimizer.safetensors");
  scratch.write(name, scratch.read("saved/step-00000002/checkpoint.json"));
  expect_fallback(*model, "it holds step 2");
  edit(R"("format": 1)", R"("format": 2)");
  EXPECT_THAT(model->train(until(5)),
              fails_with(1, {"format 2", "newer meshc", "or it is damaged; move"}));
}

TEST_F(CheckpointFaults, AFileThatTheSystemWithholdsIsNotDamaged) {
  const auto job = resumable_model(various_layouts()[1]);
  for (const char* file : {"optimizer.safetensors", "config.json", "checkpoint.json"}) {
    const std::string path = scratch.path("saved/step-00000004/") + file;
    fs::rename(path, scratch.path("aside"));
    // Unlike a file without rights, a loop of links stops root too.
    fs::create_symlink(path, path);
    EXPECT_THAT(job->train(until(5)), fails_with(1, {"cannot read " + path}));
    EXPECT_THAT(job->train_apart(until(5)), fails_with(1, {"rank 0: cannot read " + path}));
    fs::rename(scratch.path("aside"), path);
  }
  EXPECT_THAT(job->train(until(5)), says("resuming after step 4"));
}

TEST_F(CheckpointFaults, DamagedOnesAreNeitherReplacedNorCounted) {
  scratch.write("saved/step-00000004/model.safetensors", "first");
  ASSERT_THAT(model->train(until(4)), says("resuming after step 2"));
  EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4));
  scratch.write("saved/step-00000004/model.safetensors", "second");
  ASSERT_THAT(model->train(until(3, {"--checkpoint-keep", "1"})), succeeds());
  EXPECT_THAT(saved(),
              ElementsAre("step-00000003", "step-00000004.damaged", "step-00000004.damaged-2"));
  EXPECT_EQ(scratch.read("saved/step-00000004.damaged/model.safetensors"), "first");
  EXPECT_EQ(scratch.read("saved/step-00000004.damaged-2/model.safetensors"), "second");
}

TEST_F(CheckpointFaults, WithNoneWholeTheJobDoesNotStartAfresh) {
  for (const std::string& name : saved()) scratch.write("saved/" + name + "/config.json", "{}");
  const Flags before = scratch.list();
  EXPECT_THAT(model->train(until(5)), fails_with(1, {"no checkpoint in", "is whole"}));
  EXPECT_EQ(scratch.list(), before);
  EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4));
}

TEST_F(CheckpointFaults, ASecondLiveJobTouchesNothing) {
  {
    const CheckpointFolder live(scratch.path("saved"));
    const std::string unfinished = live.begin();
    EXPECT_THAT(model->train(until(5)),
                fails_with(1, {"another job", "still running",
                               "process " + std::to_string(getpid()) + " on "}));
    EXPECT_THAT(saved(), ElementsAre(unfinished, "step-00000002", "step-00000004"));
    EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4));
  }
  EXPECT_THAT(model->train(until(5)), succeeds());
}

TEST_F(CheckpointFaults, AFailedSaveLeavesTheOthersAndNoLitter) {
  const auto job = resumable_model(various_layouts()[1]);
  const Flags flags = until(6, {"--checkpoint-keep", "1"});
  job->on_step = [&](int rank, int step, Arena& arena, Collectives&) {
    if (rank == 1 && step == 6) *at<float>(arena, job->program.variables[2].offset) = INFINITY;
  };
  const Flags before = scratch.list();
  EXPECT_THAT(job->train(flags), fails_with(1, {"'h.0.w.row_squares' is not finite"}));
  EXPECT_THAT(job->train_apart(flags), fails_with(1, {"rank 1: training diverged"}));
  EXPECT_EQ(scratch.list(), before);
  EXPECT_THAT(model->train(flags), says("resuming after step 4"));
}

TEST_F(CheckpointFaults, WrongPathsAreRefusedBeforeTheFirstStep) {
  for (const auto& [flag, name, reason] :
       {std::tuple{"--save", "saved/step-00000004", "belongs to the checkpoints"},
        {"--save", "saved/step-00000006", "belongs to the checkpoints"},
        {"--metrics", "saved/.lock", "belongs to the checkpoints"},
        {"--checkpoint-dir", "saved/step-00000004", "is one checkpoint"},
        {"--checkpoint-dir", "text.txt", "cannot create the folder"}}) {
    EXPECT_THAT(model->train(until(6, {flag, scratch.path(name)})), fails_with(1, {reason}));
    EXPECT_THAT(saved(), ElementsAre("step-00000002", "step-00000004"));
  }
  const Flags beside{"--save", scratch.path("saved"), "--metrics", scratch.path("saved/metrics")};
  EXPECT_THAT(model->train(until(6, beside)), succeeds());
}

TEST(Fingerprint, OfHugeDataSeesItsEndsAndTheOrderOfItsFiles) {
  const Scratch scratch;
  const auto sparse = [&](const std::string& name, const std::string& start, int64_t bytes) {
    fs::resize_file(scratch.write(name, start), bytes);
    return scratch.path(name);
  };
  constexpr int64_t kBytes = 200 << 20;
  const std::string small = scratch.write("small", "s");
  const auto with_small = [&](const std::string& path) {
    return fingerprint_of({path, small}, alone());
  };
  const std::string original = with_small(sparse("a", "x", kBytes));
  EXPECT_EQ(with_small(sparse("copy", "x", kBytes)), original);
  EXPECT_NE(fingerprint_of({small, scratch.path("a")}, alone()), original);
  EXPECT_NE(with_small(sparse("a", "y", kBytes)), original);
  std::ofstream(sparse("a", "x", kBytes - 1), std::ios::app) << 'z';
  EXPECT_NE(with_small(scratch.path("a")), original);
}

}  // namespace
}  // namespace meshc::runtime::test
