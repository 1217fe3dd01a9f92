// A fake job with checkpoints.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tests/runtime/support/fake_model.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {

using Flags = std::vector<std::string>;

/// Its optimizer's state is partly of another shape than any parameter.
inline std::unique_ptr<FakeModel> resumable_model(const Layout& layout = {}, int64_t batch = 4) {
  constexpr Initializer kRandom{Initializer::Kind::normal, 0, 1};
  auto model = std::make_unique<FakeModel>(layout);
  model->program.optimizer = "adamw";
  model->program.config = {{"heads", "4", true, ""}, {"dropout", "0.1", false, ""}};
  model->add_tokens(batch, 6, 256);
  model->add_parameter("h.{}.w", {{"layers", 3}, {"rows", 5}, {"columns", 4}}, kRandom);
  model->add_parameter("bias", {{"columns", 4}}, kRandom);
  model->add_state("h.{}.w.row_squares", {{"layers", 3}, {"rows", 5}}, kRandom);
  model->add_state("bias.m", {{"columns", 4}}, kRandom);
  return model;
}

class Resumable : public testing::Test {
 protected:
  Resumable() { scratch.write("text.txt", bytes_of(counting<char>(90, 33))); }

  /// Until step `steps`, with a checkpoint every second step.
  Flags until(int steps, const Flags& more = {}, const std::string& data = "text.txt") const {
    Flags flags{"--steps",
                std::to_string(steps),
                "--data",
                scratch.path(data),
                "--metrics",
                scratch.path("metrics"),
                "--checkpoint-dir",
                scratch.path("saved"),
                "--checkpoint-every",
                "2"};
    flags.insert(flags.end(), more.begin(), more.end());
    return flags;
  }

  /// What the folder holds beside its lock.
  Flags saved() const {
    Flags names;
    for (const auto& entry : std::filesystem::directory_iterator(scratch.path("saved"))) {
      if (entry.path().filename() != ".lock") names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

  std::vector<int> logged_steps() const {
    std::vector<int> steps;
    const std::string text = scratch.read("metrics");
    for (size_t at = 0; (at = text.find("{\"step\": ", at)) != std::string::npos; ++at) {
      steps.push_back(std::stoi(text.substr(at + 9)));
    }
    EXPECT_EQ(std::ranges::count(text, '\n'), std::ssize(steps));
    return steps;
  }

  Scratch scratch;
  std::unique_ptr<FakeModel> model = resumable_model();
};

inline testing::Matcher<Outcome> says(const std::string& part, int status = 0) {
  return testing::FieldsAre(status, testing::_, testing::HasSubstr(part));
}

}  // namespace meshc::runtime::test
