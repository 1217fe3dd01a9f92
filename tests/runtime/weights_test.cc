#include <cmath>
#include <filesystem>
#include <set>

#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

using testing::HasSubstr;
using Kind = Initializer::Kind;

constexpr Initializer kNormal{Kind::normal, 0, 0.5};

struct Model : FakeModel {
  explicit Model(Layout layout = {}) : FakeModel(std::move(layout)) {
    add_parameter("net.table", {{"rows", 5}, {"columns", 4}}, kNormal);
    add_parameter("net.h.{}.w", {{"layers", 3}, {"rows", 5}, {"columns", 4}}, kNormal)
        .stored_shape = {20};
    add_parameter("scale", {}, {Kind::uniform, 1, 2});
    Variable& moment = add_parameter("moment", {{"rows", 5}}, {Kind::constant, 7});
    moment.kind = Variable::Kind::optimizer_state;
    program.optional_name_prefix = "net.";
    program.config = {{"heads", "4", true, ""},
                      {"epsilon", "1e-05", true, "1e-05"},
                      {"activation", R"("relu")", true, R"("gelu")"},
                      {"dropout", "0.1", false, ""}};
  }
};

RawTensors counting_weights() {
  return {{"net.table", {"F32", {5, 4}, bytes_of(counting<float>(20, 100))}},
          {"net.h.0.w", {"F32", {20}, bytes_of(counting<float>(20))}},
          {"net.h.1.w", {"F32", {20}, bytes_of(counting<float>(20, 20))}},
          {"net.h.2.w", {"F32", {20}, bytes_of(counting<float>(20, 40))}},
          {"scale", {"F32", {}, bytes_of<float>({-3})}}};
}

void expect_counting_weights(Model& model) {
  EXPECT_EQ(model.variable_seen(0, 1), counting<float>(20, 100));
  EXPECT_EQ(model.variable_seen(1, 1), counting<float>(60));
  EXPECT_EQ(model.variable_seen(2, 1), std::vector<float>{-3});
  EXPECT_EQ(model.variable_seen(3, 1), std::vector<float>(5, 7));
}

class Weights : public testing::Test {
 protected:
  Outcome load(const RawTensors& tensors, const std::string& config = R"({"activation": "relu"})",
               std::vector<std::string> flags = {}) {
    scratch.write("in/model.safetensors", safetensors_bytes(tensors));
    scratch.write("in/config.json", config);
    flags.insert(flags.end(), {"--steps", "1", "--init", scratch.path("in")});
    return model.train(flags);
  }

  Scratch scratch;
  Model model;
  RawTensors weights = counting_weights();
};

TEST_F(Weights, InitialValuesAreTheSameOnEveryMesh) {
  ASSERT_THAT(model.train({"--steps", "1"}), succeeds());
  for (const Layout& layout : various_layouts()) {
    Model split(layout);
    ASSERT_THAT(split.train({"--steps", "1"}), succeeds());
    for (int i = 0; i < 4; ++i) EXPECT_EQ(split.variable_seen(i, 1), model.variable_seen(i, 1));
  }
}

TEST_F(Weights, ShardsAreReadThroughTheirIndex) {
  const RawTensors last{{"scale", weights.at("scale")}};
  weights.erase("scale");
  scratch.write("in/a.safetensors", safetensors_bytes(weights));
  const std::vector<std::string> flags{"--steps", "1", "--init", scratch.path("in")};
  const auto write_index = [&](const char* text) {
    scratch.write("in/model.safetensors.index.json", text);
  };

  write_index(R"({"weight_map": ["a.safetensors"]})");
  EXPECT_THAT(model.train(flags), fails_with(1, {"weight_map"}));
  write_index(R"({"weight_map": {"net.table": "a.safetensors", "scale": "b.safetensors"}})");
  EXPECT_THAT(model.train(flags), fails_with(1, {"b.safetensors"}));
  scratch.write("in/b.safetensors", safetensors_bytes(weights));
  EXPECT_THAT(model.train(flags), fails_with(1, {"both"}));
  scratch.write("in/b.safetensors", safetensors_bytes(last));
  ASSERT_THAT(model.train(flags), succeeds());
  expect_counting_weights(model);
}

TEST_F(Weights, ANormMayHaveItsOlderNames) {
  model.add_parameter("net.norm.weight", {}, kNormal);
  model.add_parameter("net.norm.bias", {}, kNormal);
  weights["net.norm.gamma"] = {"F32", {}, bytes_of<float>({5})};
  weights["norm.beta"] = {"F32", {}, bytes_of<float>({6})};
  ASSERT_THAT(load(weights), succeeds());
  EXPECT_EQ(model.variable_seen(4, 1), std::vector<float>{5});
  EXPECT_EQ(model.variable_seen(5, 1), std::vector<float>{6});
}

TEST_F(Weights, InitialValuesDifferBySeedNameAndLayer) {
  std::set<float> values;
  for (const char* seed : {"0", "1"}) {
    ASSERT_THAT(model.train({"--steps", "1", "--seed", seed}), succeeds());
    for (const int variable : {0, 1}) {
      for (const float value : model.variable_seen(variable, 1)) values.insert(value);
    }
  }
  EXPECT_EQ(values.size(), 160);
}

TEST_F(Weights, TensorsOfManyChunksAreTheSameOnEveryMesh) {
  const auto save = [&](const Layout& layout) {
    std::filesystem::remove_all(scratch.path("out"));
    FakeModel large(layout);
    large.add_parameter("w", {{"rows", 2003}, {"columns", 1777}}, kNormal);
    EXPECT_THAT(large.train({"--steps", "0", "--save", scratch.path("out")}), succeeds());
    return scratch.read("out/model.safetensors");
  };
  const std::string expected = save({});
  for (const Layout& layout : various_layouts()) EXPECT_TRUE(save(layout) == expected);
}

TEST_F(Weights, LoadAndSaveOnEveryMesh) {
  scratch.write("in/model.safetensors", safetensors_bytes(weights));
  RawTensors zeros = weights;
  for (auto& [name, tensor] : zeros) tensor.bytes.assign(tensor.bytes.size(), 0);
  for (const Layout& layout : various_layouts()) {
    Model split(layout);
    ASSERT_THAT(split.train({"--steps", "2", "--lr", "1", "--init", scratch.path("in"), "--save",
                             scratch.path("out"), "--save-gradients", scratch.path("gradients")}),
                succeeds());
    expect_counting_weights(split);
    EXPECT_EQ(parse_safetensors(scratch.read("gradients")), weights);
    EXPECT_EQ(parse_safetensors(scratch.read("out/model.safetensors")), zeros);
  }
}

TEST_F(Weights, FormatOneIsReadAndWritten) {
  const std::string fixture = MESHC_SOURCE_DIR "/tests/runtime/fixtures/format-1";
  ASSERT_THAT(
      model.train({"--steps", "1", "--lr", "0", "--init", fixture, "--save", scratch.path("out")}),
      succeeds());
  expect_counting_weights(model);
  EXPECT_EQ(scratch.read("out/model.safetensors"), read_file(fixture + "/model.safetensors"));
  EXPECT_EQ(scratch.read("out/config.json"), read_file(fixture + "/config.json"));
}

TEST_F(Weights, ThePrefixIsOptionalAndUnusedTensorsAreListed) {
  weights["table"] = weights.extract("net.table").mapped();
  weights["moment"] = {"F32", {5}, bytes_of(counting<float>(5))};
  const Outcome outcome = load(weights);
  ASSERT_THAT(outcome, succeeds());
  EXPECT_THAT(outcome.err, testing::ContainsRegex("unused tensors in [^ ]*: moment\n"));
  expect_counting_weights(model);
}

TEST_F(Weights, ATiedNameRepeatsItsParameterOrStandsInForIt) {
  model.program.tied_names = {{"head", "net.table", "untie them"}};
  weights["head"] = weights["net.table"];
  EXPECT_THAT(load(weights), succeeds());
  weights.erase("net.table");
  ASSERT_THAT(load(weights), succeeds());
  expect_counting_weights(model);

  std::vector<float> other = counting<float>(20, 100);
  other.back() = 0;
  weights["net.table"] = {"F32", {5, 4}, bytes_of(other)};
  const Outcome outcome = load(weights);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.err,
      HasSubstr("'head' differs from 'net.table', but this executable ties them; untie them"));
}

TEST_F(Weights, MissingTensorsNeedInitPartial) {
  ASSERT_THAT(model.train({"--steps", "1"}), succeeds());
  std::vector<float> expected = counting<float>(60);
  std::copy_n(model.variable_seen(1, 1).begin() + 20, 20, expected.begin() + 20);

  weights.erase("net.h.1.w");
  EXPECT_THAT(load(weights), fails_with(1, {"lacks net.h.1.w", "--init-partial"}));
  const std::string config = R"({"activation": "relu"})";
  ASSERT_THAT(load(weights, config, {"--init-partial"}), succeeds());
  EXPECT_EQ(model.variable_seen(1, 1), expected);
  EXPECT_THAT(load({{"other", weights["scale"]}}, config, {"--init-partial"}),
              fails_with(1, {"lacks all", "holds: other"}));
}

TEST_F(Weights, BadTensorsAreNamed) {
  weights["net.table"].shape = {4, 5};
  EXPECT_THAT(load(weights), fails_with(1, {"'net.table'", "[4, 5]", "[5, 4]"}));
  weights["net.table"] = {"I32", {5, 4}, bytes_of(counting<int32_t>(20))};
  EXPECT_THAT(load(weights), fails_with(1, {"'net.table'", "I32", "floats"}));
  std::vector<float> values(20);
  values[13] = INFINITY;
  weights["net.table"] = {"F32", {5, 4}, bytes_of(values)};
  EXPECT_THAT(load(weights), fails_with(1, {"element 13 of tensor 'net.table' is inf"}));
  EXPECT_THAT(model.train({"--init", scratch.path("none")}),
              fails_with(1, {"none/model.safetensors", "No such file"}));
  EXPECT_THAT(model.train({"--init", scratch.path("in/model.safetensors")}),
              fails_with(1, {"folder"}));
}

TEST_F(Weights, ConfigsAreComparedByMeaning) {
  EXPECT_THAT(load(weights,
                   "\xEF\xBB\xBF{\r\n\"heads\": 4.0, \"epsilon\": 9.99999975e-6,\r\n"
                   "\"activation\": \"relu\", \"dropout\": 0, \"other\": [1]}\r\n"),
              succeeds());
  EXPECT_THAT(load(weights, R"({"heads": 2, "epsilon": 1e-12, "activation": null})"),
              fails_with(1, {"heads is 2 there and 4 in", "epsilon is 1e-12 there and 1e-05",
                             R"(activation is "gelu" by default)", "rebuild with --config"}));
}

TEST_F(Weights, AValueMayHaveAnotherSpelling) {
  const std::string config = R"({"activation": "rectifier"})";
  EXPECT_THAT(load(weights, config), fails_with(1, {"rectifier"}));
  model.program.config[2].synonyms = {R"("rectifier")"};
  EXPECT_THAT(load(weights, config), succeeds());
}

TEST_F(Weights, TrainedOnesRecordTheSettings) {
  model.program.settings = {{"act", "linear"}};
  ASSERT_THAT(model.train({"--steps", "0", "--save", scratch.path("initial")}), succeeds());
  ASSERT_THAT(model.train({"--steps", "1", "--save", scratch.path("trained")}), succeeds());
  EXPECT_THAT(model.train({"--steps", "1", "--init", scratch.path("trained")}), succeeds());
  model.program.settings = {{"act", "tanh"}};
  EXPECT_THAT(model.train({"--steps", "1", "--init", scratch.path("trained")}),
              fails_with(1, {"act is linear there and tanh", "--set act=linear"}));
  EXPECT_THAT(model.train({"--steps", "1", "--init", scratch.path("initial")}), succeeds());
  EXPECT_THAT(load(weights), succeeds());
}

TEST_F(Weights, OtherFormatsAreNamed) {
  for (const std::string name : {"pytorch_model.bin", "pytorch_model-00001-of-00002.bin",
                                 "tf_model.h5", "flax_model.msgpack"}) {
    const std::string path = scratch.write("in/" + name, "PK");
    EXPECT_THAT(model.train({"--init", scratch.path("in")}),
                fails_with(1, {name, "only safetensors", "save_pretrained"}));
    std::filesystem::remove(path);
  }
}

TEST_F(Weights, AGitLfsPointerIsNamedWhateverItStandsFor) {
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, 'a') +
      "\nsize 12345\n";
  EXPECT_THAT(load(weights, pointer), fails_with(1, {"config.json is a Git LFS pointer"}));
  scratch.write("in/model.safetensors", pointer);
  EXPECT_THAT(model.train({"--init", scratch.path("in")}),
              fails_with(1, {"model.safetensors is a Git LFS pointer", "git lfs pull"}));
  model.add_tokens(2, 4, 256);
  for (const std::string name : {"d.txt", "d.parquet", "d.h5", "d.safetensors", "d.idx"}) {
    scratch.write("d.bin", pointer);
    EXPECT_THAT(model.train({"--data", scratch.write(name, pointer)}),
                fails_with(1, {name + " is a Git LFS pointer"}));
  }
}

TEST_F(Weights, BadConfigsAreRefused) {
  EXPECT_THAT(load(weights, "{\n\"heads\": }"), fails_with(1, {"config.json", "line 2"}));
  EXPECT_THAT(load(weights, std::string(65, '[')), fails_with(1, {"64 levels"}));
  EXPECT_THAT(load(weights, "{}" + std::string(16 << 20, ' ')), fails_with(1, {"16 MiB"}));
}

TEST_F(Weights, AFolderFromTransformersLoads) {
  const std::string folder = MESHC_SOURCE_DIR "/tests/fixtures/gpt2";
  FakeModel gpt2(various_layouts()[2]);
  gpt2.program.config = {{"n_head", "4", true, "12"}};
  gpt2.add_ids("input_ids", {{"batch", 8}, {"length", 16}}, 128);
  gpt2.add_parameter("transformer.h.{}.attn.c_attn.weight",
                     {{"layers", 2}, {"d_model", 32}, {"qkv", 3}, {"columns", 4}, {"d_kv", 8}},
                     kNormal)
      .stored_shape = {32, 96};
  const Outcome outcome = gpt2.train(
      {"--steps", "1", "--init", folder, "--data", folder + "/batch.safetensors", "--no-shuffle"});
  ASSERT_THAT(outcome, succeeds());
  EXPECT_THAT(outcome.err, HasSubstr("transformer.wte.weight"));
  RawTensors stored = parse_safetensors(read_file(folder + "/model.safetensors"));
  EXPECT_EQ(bytes_of(gpt2.variable_seen(0, 1)),
            stored["transformer.h.0.attn.c_attn.weight"].bytes +
                stored["transformer.h.1.attn.c_attn.weight"].bytes);
  RawTensors batch = parse_safetensors(read_file(folder + "/batch.safetensors"));
  EXPECT_THAT(batch["input_ids"].bytes, testing::StartsWith(bytes_of(gpt2.ids_seen(0, 1))));
}

}  // namespace
}  // namespace meshc::runtime::test
