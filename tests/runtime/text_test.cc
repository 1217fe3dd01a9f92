#include <random>

#include "runtime/data/formats/byte_tokens.h"
#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

std::vector<int32_t> tokens_of(const std::string& text) {
  const std::vector<unsigned char> bytes(text.begin(), text.end());
  return {bytes.begin(), bytes.end()};
}

Outcome train_on(FakeModel& model, const std::string& text, std::vector<std::string> flags = {}) {
  const Scratch scratch;
  flags.insert(flags.end(),
               {"--steps", "2", "--no-shuffle", "--data", scratch.write("a.TxT", text)});
  return model.train(flags);
}

TEST(Text, IsCutIntoRowsWhateverItsLineEnds) {
  for (const char* text :
       {"one\ncaf\xC3\xA9\n\r.\n\nrest", "\xEF\xBB\xBFone\r\ncaf\xC3\xA9\r\n\r.\r\n\r\nrest"}) {
    for (const Layout& layout : various_layouts()) {
      FakeModel model(layout);
      model.add_tokens(2, 5, 256);
      ASSERT_THAT(train_on(model, text), succeeds());
      EXPECT_EQ(model.ids_seen(0, 1), tokens_of("one\ncaf\xC3\xA9\n"));
      EXPECT_EQ(model.ids_seen(0, 2), tokens_of("\r.\n\nrone\nc"));
      EXPECT_EQ(model.ids_seen(1, 2), model.ids_seen(0, 2));
    }
  }
}

TEST(Text, FilesAreJoinedBeforeTheyAreCut) {
  const Scratch scratch;
  FakeModel model;
  model.add_tokens(2, 5, 256);
  ASSERT_THAT(model.train({"--steps", "1", "--no-shuffle", "--data", scratch.write("a.txt", "one"),
                           scratch.write("b.txt", ""), scratch.write("c.txt", " two three")}),
              succeeds());
  EXPECT_EQ(model.ids_seen(0, 1), tokens_of("one two th"));
}

TEST(Text, EveryTokenOfALongTextIsFound) {
  // A stretch without CR LF, one with nothing else, and a mixture, each across blocks of the index.
  std::string text(70001, 'a');
  for (int i = 0; i < 70000; ++i) text += "\r\n";
  std::mt19937 random(1);
  for (int i = 0; i < 150000; ++i) text += "\r\nab"[random() % 4];
  text += '\r';
  std::string clean;
  for (const char letter : text) {
    if (letter == '\n' && clean.back() == '\r') clean.pop_back();
    clean += letter;
  }
  const ByteTokens tokens(text);
  ASSERT_EQ(tokens.size(), std::ssize(clean));
  for (int64_t first = tokens.size() - 9; first >= 0; first -= 7) {
    std::vector<int64_t> row(9);
    tokens.read(first, 9, row.data());
    ASSERT_EQ(std::vector<int32_t>(row.begin(), row.end()), tokens_of(clean.substr(first, 9)))
        << first;
  }
}

TEST(Text, ALargeVocabularyNeedsTheBytesFlag) {
  FakeModel model;
  model.add_tokens(1, 5, 257);
  EXPECT_THAT(train_on(model, "hello"), fails_with(1, {"vocab=257", "--bytes"}));
  EXPECT_THAT(train_on(model, "hello", {"--bytes"}), succeeds());
}

TEST(Text, UnfitTextIsRefused) {
  FakeModel model;
  model.add_tokens(1, 5, 128);
  EXPECT_THAT(train_on(model, "\xEF\xBB\xBFhello"), succeeds());
  EXPECT_THAT(train_on(model, "hello\ncaf\xC3\xA9"),
              fails_with(1, {"byte 195 on line 2", "vocab=128"}));
  EXPECT_THAT(train_on(model, "abc\r\n"), fails_with(1, {"needs 5 tokens", "there are 4"}));
  EXPECT_THAT(train_on(model, ""), fails_with(1, {"there are 0"}));
  EXPECT_THAT(train_on(model, "\xFF\xFEhello"), fails_with(1, {"UTF-16"}));
  EXPECT_THAT(train_on(model, "\xFE\xFFhello"), fails_with(1, {"UTF-16"}));
  model.add_ids("mask", {{"batch", 1}, {"length", 5}}, 2);
  EXPECT_THAT(train_on(model, "hello"), fails_with(1, {"ids, labels, mask", ".safetensors"}));
}

TEST(Text, ATokenizersIdsMustFitThirtyTwoBits) {
  const Scratch scratch;
  FakeModel model;
  model.add_tokens(1, 5, 256);
  const auto with_id = [&](const std::string& id) {
    const std::string path = scratch.write("vocab.json", R"({"a": )" + id + "}");
    return train_on(model, "hello", {"--tokenizer", path});
  };
  EXPECT_THAT(with_id("2147483647"), succeeds());
  for (const char* id : {"9223372036854775807", "-1e300"}) {
    EXPECT_THAT(with_id(id), fails_with(1, {"vocab.json", "does not fit 32 bits"}));
  }
}

}  // namespace
}  // namespace meshc::runtime::test
