// meshc::check, as a user's own test calls it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <meshc/check.h>
#include <meshc/layers.h>

#include <sstream>
#include <stdexcept>

namespace meshc {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr int kInputLine = __LINE__ + 3;
MESHC_MODEL(regression, Model& m) {
  const Dim batch = m.dim("batch", 12), features = m.dim("features", 16), out = m.dim("out", 1);
  const Tensor x = m.input("x", {batch, features});
  m.minimize(mean(square(linear(m, "fit", x, {features}, {out}, zeros()) - 1)));
  m.split(batch, "replicas");
}

TEST(Check, ReportsTheCostsOfABuiltIn) {
  const Report report =
      check({"gpt2", "--devices", "8", "--model-parallelism", "2", "--pad=vocab"});
  EXPECT_TRUE(report.ok()) << report;
  const Costs costs = report.costs.value_or(Costs());
  EXPECT_THAT(costs.mesh, ElementsAre(Pair("batch", 4), Pair("model", 2)));
  EXPECT_EQ(costs.parameters, 124'439'808);
  EXPECT_GT(costs.memory.peak, costs.memory.parameters + costs.memory.optimizer);
}

TEST(Check, FindsAModelOfTheCallingProgram) {
  const Report report = check({"regression", "--mesh", "replicas:4", "--strict"});
  EXPECT_THAT(report.diagnostics, IsEmpty()) << report;
  // The gradients of 16 weights and a bias, and the loss.
  EXPECT_EQ(report.costs.value_or(Costs()).bytes_communicated(), 18 * sizeof(float));
}

TEST(Check, PointsIntoTheCallingProgramWithFixesThatPass) {
  const std::vector<std::string> arguments{"regression", "--mesh", "replicas:8"};
  const Report report = check(arguments);
  EXPECT_FALSE(report.ok());
  EXPECT_FALSE(report.costs.has_value());
  ASSERT_THAT(report.diagnostics,
              ElementsAre(AllOf(Field(&Diagnostic::code, "not-divisible"),
                                Field(&Diagnostic::file, HasSubstr("check_test.cc")),
                                Field(&Diagnostic::line, kInputLine))));

  EXPECT_FALSE(report.diagnostics[0].fixes.empty());
  for (const Fix& fix : report.diagnostics[0].fixes) {
    std::vector<std::string> fixed = arguments;
    fixed.insert(fixed.end(), fix.args.begin(), fix.args.end());
    EXPECT_TRUE(check(fixed).ok()) << fix.description;
  }
}

TEST(Check, WarnsOfTheCallersOwnUnusedRule) {
  const Report report = check({"regression", "--mesh", "replica:2"});
  EXPECT_TRUE(report.ok());
  EXPECT_THAT((std::ostringstream() << report).str(), HasSubstr("warning[unused-rule]"));
}

TEST(Check, WorksAgainAfterAModelFails) {
  EXPECT_THAT(check({"regression", "--set", "batch=0"}).diagnostics,
              ElementsAre(Field(&Diagnostic::code, "model-error")));
  EXPECT_TRUE(check({"regression", "--mesh", "replicas:2"}).ok());
}

TEST(Check, ThrowsForWrongUsage) {
  EXPECT_THROW(check({"gpt2", "--no-such-option"}), std::invalid_argument);
  EXPECT_THROW(check({"gpt2", "--help"}), std::invalid_argument);
}

}  // namespace
}  // namespace meshc
