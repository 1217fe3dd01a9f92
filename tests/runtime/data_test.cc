#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

/// Rows of five ids that count on from `5 * first_row`.
RawTensor id_rows(int rows, int first_row = 0) {
  return {"I64", {rows, 5}, bytes_of(counting<int64_t>(5 * rows, 5 * first_row))};
}

class Data : public testing::Test {
 protected:
  std::string file(const std::string& name, const RawTensors& tensors) {
    return scratch.write(name + ".safetensors", safetensors_bytes(tensors));
  }

  /// The numbers of the `id_rows` that seven steps of four take.
  static std::vector<int> rows_taken(const Layout& layout, std::vector<std::string> flags) {
    FakeModel model(layout);
    model.add_ids("ids", {{"outer_batch", 2}, {"batch", 2}, {"length", 5}}, 1000).example_rank = 2;
    flags.insert(flags.end(), {"--steps", "7"});
    EXPECT_THAT(model.train(flags), succeeds());
    std::vector<int> rows;
    for (int step = 1; step <= 7; ++step) {
      const std::vector<int32_t> ids = model.ids_seen(0, step);
      for (auto row = ids.begin(); row != ids.end(); row += 5) {
        EXPECT_EQ(std::vector(row, row + 5), counting<int32_t>(5, *row));
        rows.push_back(*row / 5);
      }
    }
    return rows;
  }

  Outcome train_on(const RawTensors& tensors) {
    return model.train({"--steps", "1", "--no-shuffle", "--data", file("d", tensors)});
  }

  Scratch scratch;
  FakeModel model;
};

TEST_F(Data, FilesFormOneStreamThatWrapsAround) {
  const std::string first = file("z", {{"ids", id_rows(3)}});
  file("folder/b/nested", {{"ids", id_rows(1, 8)}});
  file("folder/a", {{"ids", id_rows(5, 3)}});
  file("folder/empty", {{"ids", id_rows(0)}});
  for (const char* name : {".hidden", "_SUCCESS", "schema.pbtxt"}) {
    scratch.write(std::string("folder/") + name, "skipped");
  }
  const std::string last = file("a", {{"ids", id_rows(2, 9)}});
  std::vector<int> expected = counting<int>(28);
  for (int& row : expected) row %= 11;
  for (const Layout& layout : various_layouts()) {
    EXPECT_EQ(rows_taken(layout,
                         {"--data", first, scratch.path("folder"), "--no-shuffle", "--data", last}),
              expected);
  }
}

TEST_F(Data, EachEpochIsAnotherPermutationOnEveryMesh) {
  const std::string a = file("a", {{"ids", id_rows(5)}});
  const std::string b = file("b", {{"ids", id_rows(9, 5)}});
  const std::vector<int> rows = rows_taken({}, {"--data", a, b});
  const std::vector first(rows.begin(), rows.begin() + 14);
  const std::vector second(rows.begin() + 14, rows.end());
  EXPECT_TRUE(std::ranges::is_permutation(first, counting<int>(14)));
  EXPECT_TRUE(std::ranges::is_permutation(second, first));
  EXPECT_NE(first, counting<int>(14));
  EXPECT_NE(first, second);
  EXPECT_NE(rows_taken({}, {"--data", a, b, "--seed", "1"}), rows);
  for (const Layout& layout : various_layouts())
    EXPECT_EQ(rows_taken(layout, {"--data", a, b}), rows);
}

TEST_F(Data, ColumnsChooseTensors) {
  model.add_tokens(2, 5, 100);
  const std::string path = file("d", {{"a", id_rows(2)}, {"b", id_rows(2, 2)}});
  EXPECT_THAT(model.train({"--data", path}),
              fails_with(1, {path, "no tensor 'ids'", "holds: a, b", "--column ids=NAME"}));
  ASSERT_THAT(model.train({"--steps", "1", "--no-shuffle", "--data", path, "--column", "ids=a",
                           "--column", "labels=a", "--column", "ids=b"}),
              succeeds());
  EXPECT_EQ(model.ids_seen(0, 1), counting<int32_t>(10, 10));
  EXPECT_EQ(model.ids_seen(1, 1), counting<int32_t>(10));
  EXPECT_THAT(model.train({"--column", "idz=a"}), fails_with(2, {"ids, labels", "idz"}));
}

TEST_F(Data, AFileBeyondTheLimitOnAddressesNamesThatLimit) {
  constexpr rlim_t kSpare = 1 << 30;
  model.add_tokens(2, 5, 100);
  const std::string path = file("d", {{"ids", id_rows(2)}});
  std::filesystem::resize_file(path, 2 * kSpare);
  const rlim_t taken = std::stoul(read_file("/proc/self/statm")) * sysconf(_SC_PAGESIZE);
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &usual), 0);
  const rlimit small{taken + kSpare, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &small), 0);
  EXPECT_THAT(model.train({"--data", path}), fails_with(1, {path, "ulimit -v"}));
  setrlimit(RLIMIT_AS, &usual);
}

TEST_F(Data, AnInputWithoutExamplesIsReadWhole) {
  model.add_floats("table", {{"rows", 2}, {"columns", 3}}, 0);
  const std::string a = file("a", {{"table", {"F64", {2, 3}, bytes_of(counting<double>(6))}}});
  const std::string b = file("b", {{"table", {"F32", {2, 3}, bytes_of(counting<float>(6, 1))}}});
  ASSERT_THAT(model.train({"--steps", "2", "--data", a, a}), succeeds());
  EXPECT_EQ(model.floats_seen(0, 2), counting<float>(6));
  EXPECT_THAT(model.train({"--data", a, b}), fails_with(1, {"'table'", a, b}));
}

TEST_F(Data, ShapesAndKindsAreChecked) {
  model.add_tokens(2, 5, 100);
  const auto with_labels = [&](const RawTensor& labels) {
    return train_on({{"ids", id_rows(2)}, {"labels", labels}});
  };
  const std::string bytes(40, 0);
  EXPECT_THAT(with_labels({"I32", {2, 5, 1}, bytes}),
              fails_with(1, {"'labels'", "[2, 5, 1]", "[rows, length=5]"}));
  EXPECT_THAT(with_labels({"I32", {}, "1234"}), fails_with(1, {"shape []"}));
  EXPECT_THAT(with_labels({"F32", {2, 5}, bytes}), fails_with(1, {"F32", "integers"}));
  EXPECT_THAT(with_labels(id_rows(3)), fails_with(1, {"'labels' has 3 rows", "'ids' has 2"}));
  EXPECT_THAT(train_on({{"ids", id_rows(0)}, {"labels", id_rows(0)}}), fails_with(1, {"no rows"}));
  model.add_floats("weight", {{"batch", 3}});
  EXPECT_THAT(with_labels(id_rows(2)), fails_with(1, {"'ids' takes 2 rows", "'weight' takes 3"}));
}

TEST_F(Data, TensorsArePaddedCutAndRepeatedAsColumnsAre) {
  model.add_tokens(2, 3, 100);
  const std::string path = file("d", {{"ids", id_rows(2)}});
  std::vector<std::string> flags{"--steps", "1", "--no-shuffle", "--data", path};
  EXPECT_THAT(model.train(flags), fails_with(1, {"5 values in row 0", "--truncate"}));
  flags.emplace_back("--truncate");
  ASSERT_THAT(model.train(flags), succeeds());
  EXPECT_THAT(model.ids_seen(1, 1), testing::ElementsAre(0, 1, 2, 5, 6, 7));
  file("d", {{"ids", id_rows(2)}, {"labels", {"I32", {2, 1}, bytes_of<int32_t>({8, 9})}}});
  ASSERT_THAT(model.train(flags), succeeds());
  EXPECT_THAT(model.ids_seen(1, 1), testing::ElementsAre(8, -100, -100, 9, -100, -100));
}

TEST_F(Data, BadValuesAreNamedBeforeAnyStep) {
  model.add_tokens(2, 5, 100);
  model.add_floats("weight", {{"batch", 2}});
  const auto with = [&](int64_t id, int64_t label, float weight) {
    const auto rows_holding = [](int64_t value) {
      std::vector<int64_t> values(20);
      values[17] = value;
      return RawTensor{"I64", {4, 5}, bytes_of(values)};
    };
    return train_on({{"ids", rows_holding(id)},
                     {"labels", rows_holding(label)},
                     {"weight", {"F32", {4}, bytes_of<float>({0, 0, weight, 0})}}});
  };
  EXPECT_THAT(with(99, -100, 1), succeeds());
  EXPECT_THAT(with(100, 0, 1),
              fails_with(1, {"d.safetensors", "'ids' holds 100 in row 3", "vocab=100"}));
  EXPECT_EQ(model.steps_taken(), 0);
  EXPECT_THAT(with(-100, 0, 1), fails_with(1, {"'ids' holds -100"}));
  EXPECT_THAT(with(0, -1, 1), fails_with(1, {"'labels' holds -1"}));
  EXPECT_THAT(with(0, 1LL << 32, 1), fails_with(1, {"'labels' holds 4294967296"}));
  EXPECT_THAT(with(0, 0, NAN), fails_with(1, {"'weight' holds nan in row 2"}));
}

TEST_F(Data, RowsPastTheFirstCheckAreCheckedWhenTaken) {
  model.add_ids("ids", {{"batch", 1}, {"length", 1 << 20}}, 100);
  model.keeps_arenas = false;
  std::string ids(34 << 20, 0);
  ids.back() = 100;
  const std::string path = file("d", {{"ids", {"U8", {34, 1 << 20}, ids}}});
  EXPECT_THAT(model.train({"--data", path, "--no-shuffle", "--steps", "34"}),
              fails_with(1, {"step 1/34", "holds 100 in row 33"}));
}

TEST_F(Data, BadPathsAreNamed) {
  model.add_tokens(2, 5, 256);
  const auto on = [&](const char* name) { return model.train({"--data", scratch.path(name)}); };
  EXPECT_THAT(on("none.txt"), fails_with(1, {"none.txt", "No such file"}));
  std::filesystem::create_directory(scratch.path("folder"));
  EXPECT_THAT(on("folder"), fails_with(1, {"no data files"}));
  scratch.write("folder/table.xls", "1,2");
  EXPECT_THAT(on("folder"), fails_with(1, {"table.xls", ".safetensors or .txt"}));
  ASSERT_EQ(mkfifo(scratch.path("pipe.txt").c_str(), 0600), 0);
  EXPECT_THAT(on("pipe.txt"), fails_with(1, {"not a regular file"}));
}

TEST_F(Data, SyntheticRowsAreValidAndTheSameOnEveryMesh) {
  const auto run = [](FakeModel& synthetic) {
    synthetic.add_tokens(100, 50, 7);
    synthetic.add_floats("x", {{"batch", 100}, {"length", 50}});
    EXPECT_THAT(synthetic.train({"--steps", "2", "--data", "synthetic"}), succeeds());
  };
  run(model);
  const std::vector<int32_t> ids = model.ids_seen(0, 2);
  EXPECT_THAT(std::set(ids.begin(), ids.end()), testing::ElementsAreArray(counting<int>(7)));
  EXPECT_NE(model.ids_seen(0, 1), ids);
  double squares = 0;
  for (const float x : model.floats_seen(2, 2)) squares += x * x;
  EXPECT_NEAR(squares / 5000, 1, 0.08);
  for (const Layout& layout : various_layouts()) {
    FakeModel split(layout);
    run(split);
    EXPECT_EQ(split.ids_seen(0, 2), ids);
    EXPECT_EQ(split.ids_seen(1, 2), ids);
    EXPECT_EQ(split.floats_seen(2, 2), model.floats_seen(2, 2));
  }
}

}  // namespace
}  // namespace meshc::runtime::test
