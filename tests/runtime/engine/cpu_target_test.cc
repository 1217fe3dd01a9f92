#include "runtime/engine/cpu/target.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <future>

#include "runtime/base/host_limits.h"
#include "runtime/base/mesh.h"
#include "runtime/collectives/counting.h"
#include "runtime/collectives/shared_memory.h"
#include "runtime/engine/cpu/features.h"

namespace meshc::runtime::cpu {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kA = 256, kB = 512, kC = 768, kLarge = 1024;

Program program_on(const Mesh& mesh) {
  return {.mesh = mesh, .arena_bytes = 1 << 20, .arch = "some-cpu"};
}

/// Opens each device on a thread of its own, and gathers what `use` returns for it.
template <class Use>
auto on_each_device(const Program& program, FunctionBody step, int threads, Use use) {
  using Result = std::invoke_result_t<Use, Device&>;
  Machine machine({step});
  machine.prepare(program, {.threads = threads});
  std::vector<std::future<Result>> futures(device_count(program.mesh));
  for (size_t rank = 0; rank < futures.size(); ++rank) {
    futures[rank] = std::async(std::launch::async, [&, rank] { return use(*machine.open(rank)); });
  }
  std::vector<Result> results;
  results.reserve(futures.size());
  for (std::future<Result>& future : futures) results.push_back(future.get());
  return results;
}

/// Runs one step on each device with `a` and `b` in place, and returns `count` floats from kC.
std::vector<std::vector<float>> run(const Program& program, FunctionBody step,
                                    const std::vector<float>& a, const std::vector<float>& b,
                                    int64_t count) {
  return on_each_device(program, step, 2, [&](Device& device) {
    const StepScalars scalars{.learning_rate = 0.5};
    device.write(0, &scalars, sizeof(scalars));
    device.write(kA, a.data(), a.size() * sizeof(float));
    device.write(kB, b.data(), b.size() * sizeof(float));
    device.call(0, device.collectives());
    std::vector<float> result(count);
    device.read(kC, result.data(), count * sizeof(float));
    return result;
  });
}

void scaled_iota(const float* factor, float* out, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) out[i] = *factor * i;
}

TEST(Worker, LaunchesAndCopiesAcrossThreads) {
  static constexpr int64_t kCount = 100'001, kBytes = kCount * sizeof(float);
  const auto step = [](Worker& device, Collectives&) {
    auto* scratch = device.at<float>(kLarge + kBytes);
    device.launch(scaled_iota, Grid{kCount, 1}, &device.scalars()->learning_rate, scratch);
    device.copy(scratch, device.at<float>(kC), kBytes);
  };
  const std::vector<float> result = run(program_on({}), step, {}, {}, kCount)[0];
  for (int64_t i = 0; i < kCount; ++i) ASSERT_EQ(result[i], 0.5F * i);
}

TEST(Worker, CallsTheLibraryKernelsByPosition) {
  Program program = program_on({});
  program.products = {{}, {1, 1, 1, 2, {0, 2, 1}, {0, 1, 1}, {0, 1, 1}}};
  program.attentions = {{}, {.queries = 1, .keys = 1, .depth = 1, .value_depth = 1, .scale = 1}};
  const auto step = [](Worker& device, Collectives&) {
    const float *a = device.at<float>(kA), *b = device.at<float>(kB);
    auto* c = device.at<float>(kC);
    const kernels::AttentionInputs inputs{.q = a, .k = b, .v = b + 1};
    const int32_t id = 0;
    device.product(1, a, b, c, nullptr);
    device.scatter({.groups = 1, .tokens = 1, .rows = 1, .width = 1}, &id, a, c);
    device.attention(1, inputs, c + 1, c + 2);
    device.attention_gradient(
        1, inputs, {.lse = c + 2, .out = a, .d_out = a, .d_q = c + 3, .d_k = c + 4, .d_v = c + 5});
  };
  EXPECT_THAT(run(program, step, {2, 3}, {5, 7}, 6)[0], ElementsAre(33, 7, 10, 50, 20, 2));
}

TEST(Worker, KnowsItsGroupsAndReachesItsPeers) {
  Program program = program_on({{"x", 2}, {"y", 3}});
  program.groups = {{0}, {1}};
  const auto step = [](Worker& device, Collectives& collectives) {
    auto* c = device.at<float>(kC);
    c[0] = 10 * device.index(0) + device.index(1);
    collectives.all_reduce(1, Type::f32, Reduction::sum, c, c + 1, 1);
  };
  EXPECT_EQ(
      run(program, step, {}, {}, 2),
      (std::vector<std::vector<float>>{{0, 3}, {1, 3}, {2, 3}, {10, 33}, {11, 33}, {12, 33}}));
}

TEST(Worker, TimesItsStepsOnlyOnRequest) {
  Program program = program_on({});
  program.groups = {{}};
  const auto step = [](Worker& device, Collectives& collectives) {
    auto* c = device.at<float>(kC);
    c[0] = 3;
    device.label("send");
    collectives.all_gather(0, Type::f32, c, c + 1, 1);
    device.label("overlapped");
    collectives.wait();
  };
  SharedMemory memory(program, /*may_spin=*/false);
  Worker plain(program, {step}, 0, 1, memory.connect(0));
  plain.call(0, plain.collectives());
  EXPECT_TRUE(plain.take_intervals().empty());

  Worker traced(program, {step}, 0, 1, memory.connect(0), /*trace=*/true);
  traced.call(0, traced.collectives());
  EXPECT_EQ(traced.at<float>(kC)[1], 3);
  std::vector<std::string> waits;
  std::vector<Interval> own, exchanges;
  for (const Interval& interval : traced.take_intervals()) {
    if (interval.activity == Interval::Activity::wait) waits.emplace_back(interval.label);
    (interval.activity == Interval::Activity::exchange ? exchanges : own).push_back(interval);
  }
  EXPECT_THAT(waits, ElementsAre("send", "send"));
  for (size_t i = 1; i < own.size(); ++i) EXPECT_EQ(own[i].begin, own[i - 1].end);
  ASSERT_EQ(exchanges.size(), 1);
  EXPECT_STREQ(own.back().label, "overlapped");
  EXPECT_EQ(exchanges[0].end, own.back().begin);
  EXPECT_TRUE(traced.take_intervals().empty());
}

/// Keeps the marks and waits that reach it, and exchanges nothing.
struct MarkLog final : UniformCollectives {
  void mark(int group, int slot) override {
    calls.push_back(fmt::format("mark {} {}", group, slot));
  }
  void wait_for(int slot) override { calls.push_back(fmt::format("wait_for {}", slot)); }
  void start(const Exchange& exchange) override {
    calls.push_back(fmt::format("{} of {}", kind_name(exchange.kind), exchange.transfers.size()));
  }
  std::vector<std::string> calls;
};

TEST(Worker, TimesAndCountsBucketsAndPassesMarksOn) {
  Program program = program_on({{"x", 2}});
  program.groups = {{0}};
  program.marks = 2;
  const auto step = [](Worker& device, Collectives& collectives) {
    const std::array<Transfer, 2> bucket{{{nullptr, nullptr, 3}, {nullptr, nullptr, 4}}};
    device.label("gather");
    collectives.gather_bucket(0, Type::f32, bucket);
    collectives.mark(0, 1);
    device.label("scatter");
    collectives.scatter_bucket(0, Type::bf16, bucket);
    device.label("later");
    collectives.wait_for(0);
    collectives.wait_for(1);
    collectives.wait();
  };
  MarkLog log;
  CountingCollectives counting(program, log);
  Worker traced(program, {step}, 0, 1, nullptr, /*trace=*/true);
  traced.call(0, counting);
  EXPECT_THAT(log.calls, ElementsAre("all_gather of 2", "mark 0 1", "reduce_scatter of 2",
                                     "wait_for 0", "wait_for 1"));
  EXPECT_THAT(counting.counts(),
              ElementsAre(testing::FieldsAre("all_gather", Axes{0}, 7, 28, 1),
                          testing::FieldsAre("reduce_scatter", Axes{0}, 14, 28, 1)));
  std::vector<std::string> waits;
  for (const Interval& interval : traced.take_intervals()) {
    if (interval.activity == Interval::Activity::wait) waits.emplace_back(interval.label);
  }
  EXPECT_THAT(waits, ElementsAre("gather", "scatter", "gather", "scatter"));
}

std::vector<int> thread_counts(int devices, int threads) {
  return on_each_device(program_on({{"x", devices}}), nullptr, threads,
                        [](Device&) { return kernels::cpu::thread_count(); });
}

TEST(Machine, DividesThreadsEquallyAndNeverOversubscribesADevice) {
  const int cores = usable_cores();
  EXPECT_THAT(thread_counts(1, cores), Each(cores));
  EXPECT_THAT(thread_counts(1, 1), Each(1));
  EXPECT_THAT(thread_counts(1, 4 * cores), Each(cores));
  EXPECT_THAT(thread_counts(2, cores), Each(std::max(1, cores / 2)));
  EXPECT_THAT(thread_counts(cores + 1, 8 * cores), Each(1));
}

TEST(Machine, AllocatesExactlyTheArena) {
  const auto allocated = [](Device& device) { return device.allocated_bytes(); };
  EXPECT_THAT(on_each_device(program_on({}), nullptr, 1, allocated), ElementsAre(1 << 20));
}

TEST(Machine, RefusesArenasThatFitOnlyOneAtATime) {
  Program program = program_on({{"x", 4}});
  program.arena_bytes = usable_memory() / 2;
  EXPECT_THAT([&] { Machine({}).prepare(program, {}); },
              ThrowsMessage<Error>(AllOf(HasSubstr("(4 devices of "),
                                         HasSubstr("this machine allows"), HasSubstr("--set"))));
}

TEST(Machine, StatesAnEnormousTotalWithoutOverflow) {
  Program program = program_on({{"x", 4}});
  program.arena_bytes = int64_t{1} << 62;
  EXPECT_THAT([&] { Machine({}).prepare(program, {}); },
              ThrowsMessage<Error>(HasSubstr("needs 17179869184.00 GiB")));
}

#ifdef __x86_64__
TEST(Machine, RefusesACpuThatLacksAFeature) {
  Program program = program_on({});
  program.cpu_features = {"sse2", "sse3", "cx16"};
  Machine({}).prepare(program, {});
  program.cpu_features = {"xop", "avx512fp16"};  // No CPU has both.
  EXPECT_THAT([&] { Machine({}).prepare(program, {}); },
              ThrowsMessage<Error>(AllOf(HasSubstr("built for some-cpu"), HasSubstr("--arch"))));
}
#endif

TEST(Machine, AbortReleasesADeviceThatWaitsForAPeer) {
  Program program = program_on({{"x", 2}});
  program.groups = {{0}};
  Machine machine({[](Worker& device, Collectives& collectives) {
    auto* c = device.at<float>(kC);
    collectives.all_reduce(0, Type::f32, Reduction::sum, c, c, 1);
  }});
  machine.prepare(program, {.threads = 2});
  std::future<void> waiter = std::async(std::launch::async, [&] {
    const std::unique_ptr<Device> device = machine.open(0);
    device->call(0, device->collectives());
  });
  machine.abort();
  EXPECT_THROW(waiter.get(), Error);
}

TEST(Arena, ExplainsAMappingThatFails) {
  EXPECT_THAT([] { Arena(int64_t{1} << 62); }, ThrowsMessage<Error>(HasSubstr("cannot map")));
}

}  // namespace
}  // namespace meshc::runtime::cpu
