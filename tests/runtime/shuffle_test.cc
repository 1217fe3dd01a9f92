// The order of rows that are decoded in blocks.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/client/checkpoints/manifest.h"
#include "runtime/data/shuffle/block_shuffle.h"
#include "runtime/data/sources/source.h"
#include "runtime/data/tables/run_cache.h"
#include "tests/runtime/support/resumable.h"

namespace meshc::runtime::test {
namespace {

TEST(BlockShuffle, IsAPermutationWhereverItIsEntered) {
  // Every seventh run is empty.
  const auto first_row = [](int64_t run) { return 3 * (run - run / 7); };
  for (const int64_t runs : {4, 128, 132, 1000}) {
    for (const ShuffleSpec spec : {ShuffleSpec{4, 0}, ShuffleSpec{4, 32}}) {
      const auto rows = static_cast<int>(first_row(runs));
      const auto rows_of = [&](int64_t run) { return Range{first_row(run), first_row(run + 1)}; };
      BlockShuffle forward(rows, runs, spec, rows_of), backward(rows, runs, spec, rows_of);
      std::vector<int64_t> order(rows);
      for (int i = 0; i < rows; ++i) order[i] = forward.permuted_row(i, 5);
      for (int i = rows - 1; i >= 0; --i) ASSERT_EQ(backward.permuted_row(i, 5), order[i]);
      std::ranges::sort(order);
      EXPECT_EQ(order, counting<int64_t>(rows));
    }
  }
}

TEST(RunCache, GivesEachRunsOwnValuesAndKeepsTheNewest) {
  const std::vector<Input> inputs;
  const auto source = open_synthetic(inputs, 0, 1);
  RunCache cache(100);
  int decoded = 0;
  const auto check = [&](int run) {
    const std::vector<int32_t> values = counting<int32_t>(run == 50 ? 300 : 1 + run % 19, 99 * run);
    const int32_t* held = cache.get(*source, run, [&](std::vector<int32_t>& out) {
      ++decoded;
      out = values;
    });
    EXPECT_TRUE(std::equal(values.begin(), values.end(), held)) << run;
  };
  for (int run = 0; run < 400; ++run) {
    for (const int back : {0, 1, 2, 4, 9, 30, 140}) check(std::max(run - back, 0));
  }
  for (const int run : {1000, 1001, 1002}) check(run);
  decoded = 0;
  for (const int run : {1000, 1001, 1002}) check(run);
  EXPECT_EQ(decoded, 0);
  check(0);
  EXPECT_EQ(decoded, 1);
}

/// Rows that hold their own numbers, in more blocks than a shuffle buffer of whole blocks takes.
class ManyBlocks : public Resumable {
 protected:
  static constexpr int kRows = 140000, kBatch = 20000, kEpoch = kRows / kBatch;

  ManyBlocks() {
    scratch.write(
        "d.safetensors",
        safetensors_bytes({{"ids", {"I32", {kRows, 1}, bytes_of(counting<int32_t>(kRows))}}}));
  }

  /// Those of the steps that this job takes.
  std::vector<int32_t> rows_until(int step, const Layout& layout = {}, const Flags& more = {}) {
    FakeModel job(layout);
    job.add_tokens(kBatch, 1, kRows);
    job.add_parameter("bias", {{"columns", 4}}, {});
    EXPECT_THAT(job.train(until(step, more, "d.safetensors")), succeeds());
    std::vector<int32_t> rows;
    for (int taken = 1; taken <= job.steps_taken(); ++taken) {
      std::ranges::copy(job.ids_seen(0, taken), std::back_inserter(rows));
    }
    return rows;
  }

  void rewrite_manifest(int step, const nlohmann::json& patch) {
    const std::string name = "saved/step-0000000" + std::to_string(step) + "/" + kManifestFile;
    auto manifest = nlohmann::json::parse(scratch.read(name));
    manifest.merge_patch(patch);
    scratch.write(name, text_with_checksum(manifest));
  }
};

TEST_F(ManyBlocks, AJobResumesOnAnotherMeshAsItWouldHaveGoneOn) {
  std::vector<int32_t> unbroken = rows_until(kEpoch);
  std::filesystem::remove_all(scratch.path("saved"));
  std::vector<int32_t> rows = rows_until(2);
  std::ranges::copy(rows_until(kEpoch, {{{"x", 2}}, {{"batch", {0}}}}), std::back_inserter(rows));
  EXPECT_TRUE(rows == unbroken);
  std::ranges::sort(rows);
  EXPECT_TRUE(rows == counting<int32_t>(kRows));
}

TEST_F(ManyBlocks, ACheckpointOfTheFirstReleaseEndsItsEpochInTheOrderThatBeganIt) {
  const std::vector<int32_t> fresh = rows_until(kEpoch + 1);
  std::filesystem::remove_all(scratch.path("saved"));
  rows_until(2);
  rewrite_manifest(2, {{"unstratified_until", nullptr}});
  // Twice, since the checkpoints that follow must pass the order on.
  std::vector<int32_t> rows = rows_until(4);
  std::ranges::copy(rows_until(kEpoch + 1), std::back_inserter(rows));
  std::vector<int32_t> firsts(kEpoch - 2);
  for (int step = 0; step < kEpoch - 2; ++step) firsts[step] = rows[step * kBatch];
  // As meshc 0.1.0 printed them for steps 3 to 7.
  EXPECT_THAT(firsts, testing::ElementsAre(58173, 113349, 64437, 43839, 2553));
  EXPECT_TRUE(std::equal(rows.end() - kBatch, rows.end(), fresh.end() - kBatch));
}

}  // namespace
}  // namespace meshc::runtime::test
