// A step on two GPUs: overlap, graphs, prefetching and traces, and the mistakes that they invite.
#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/messages.h"
#include "tests/emulator/tests/worlds.h"

namespace meshc::runtime::cuda {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Offsets of single floats.
constexpr int64_t kInput = 256, kFirst = 512, kSecond = 768, kAside = 1024, kResult = 1280;
const Program kProgram{.mesh = {{"x", 2}}, .arena_bytes = 2048, .groups = {{0}}, .arch = "sm_90"};

__global__ void multiply(const float* a, const float* b, float* out) { *out = *a * *b; }
__global__ void scale(const float* a, float factor, float* out) { *out = *a * factor; }

void launch_multiply(Worker& device, int64_t a, const float* b, int64_t out) {
  device.launch(multiply, Grid{1, 1}, device.at<float>(a), b, device.at<float>(out));
}

void start_sums(Worker& device, Collectives& collectives) {
  device.label("before");
  launch_multiply(device, kInput, &device.scalars()->step, kFirst);
  launch_multiply(device, kInput, device.at<float>(kInput), kSecond);
  device.label("sums");
  const Summand bucket[] = {{device.at<float>(kFirst), 1}, {device.at<float>(kSecond), 1}};
  collectives.sum_bucket(0, Type::f32, bucket);
}

void sound_step(Worker& device, Collectives& collectives) {
  start_sums(device, collectives);
  device.label("meanwhile");
  launch_multiply(device, kInput, device.at<float>(kInput), kAside);
  collectives.wait();
  device.label("after");
  launch_multiply(device, kFirst, device.at<float>(kSecond), kResult);
}

void feed(Device& device, int rank, int step) {
  const StepScalars scalars{.step = static_cast<float>(step)};
  const auto input = static_cast<float>(step + rank);
  device.write(0, &scalars, sizeof(scalars));
  device.write(kInput, &input, sizeof(input));
}

/// As the training loop does, it writes each step's input before it reads the last step's result.
void take_steps(int rank, Device& device) {
  feed(device, rank, 1);
  for (int n = 1; n <= 5; ++n) {
    device.call(0, device.collectives());
    feed(device, rank, n + 1);
    float result = 0;
    device.read(kResult, &result, sizeof(result));
    EXPECT_EQ(result, (n + n + 1) * n * ((n * n) + ((n + 1) * (n + 1)))) << "step " << n;
  }
}

int count_calls(decltype(run_with_nccl) run, const RunSettings& settings) {
  int calls = 0;
  const auto counted = [&](Worker& device, Collectives& collectives) {
    if (device.index(0) == 0) ++calls;
    sound_step(device, collectives);
  };
  run(kProgram, settings, counted, take_steps);
  return calls;
}

TEST(Step, IsCapturedOnceAndReplayedWithNewValues) { EXPECT_EQ(count_calls(run_with_nccl, {}), 2); }

TEST(Step, IsQueuedEachTimeWhereGraphsAreOffOrImpossible) {
  EXPECT_EQ(count_calls(run_with_nccl, {.graphs = false}), 5);
  note_handler = [](const std::string& text) { std::fputs(text.c_str(), stderr); };
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(count_calls(run_with_nccl, {.trace = true}), 5);
  EXPECT_EQ(count_calls(run_through_host, {}), 5);
  const std::string notes = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(notes, HasSubstr("graphs are off, because --trace"));
  EXPECT_THAT(notes, HasSubstr("graphs are off, because MPI and Gloo"));
}

/// The other GPU never joins in, so the step cannot end.
TEST(Step, DoesNotHoldUpTheNextInputHoweverLarge) {
  constexpr int64_t kCount = (Gpu::kStagingBytes / 4) + 1;
  Program program = kProgram;
  program.arena_bytes += 4 * kCount;
  program.functions = {{.inputs = {{.type = Type::f32, .shape = {{.local_size = kCount}}}}}};
  Machine machine({sound_step});
  machine.prepare(program, {.timeout_seconds = 5});
  const auto device = machine.open(0);
  const std::vector<float> input(kCount);
  device->write(kProgram.arena_bytes, input.data(), 4 * kCount);
  device->call(0, device->collectives());
  EXPECT_NO_THROW(device->write(kProgram.arena_bytes, input.data(), 4 * kCount));
  machine.abort();
}

TEST(Step, NamesTheCollectiveInWhichAReplayIsStuck) {
  Machine machine({sound_step});
  machine.prepare(kProgram, {.timeout_seconds = 2});
  on_each_rank(kProgram, [&](int rank) {
    const auto device = machine.open(rank);
    take_steps(rank, *device);
    if (rank != 0) return;
    device->call(0, device->collectives());
    EXPECT_THAT([&] { device->read(0, nullptr, 0); },
                ThrowsMessage<Error>(HasSubstr("device 0 waited 2 s for all_reduce over x")));
    // The graph is still alive, and its launch has not ended.
    machine.abort();
  });
}

/// The first stage squares its input and sends it on, and the second multiplies that by its own.
void pipelined_step(Worker& device, Collectives& collectives) {
  auto* buffer = device.at<float>(kFirst);
  if (device.index(0) == 0) {
    launch_multiply(device, kInput, device.at<float>(kInput), kFirst);
    collectives.send(0, Type::f32, buffer, 1, 1);
    collectives.recv(0, Type::f32, device.at<float>(kResult), 1, 1);
  } else {
    collectives.recv(0, Type::f32, buffer, 1, 0);
    collectives.wait();
    launch_multiply(device, kInput, buffer, kResult);
    collectives.send(0, Type::f32, device.at<float>(kResult), 1, 0);
  }
  collectives.wait();
}

TEST(Step, ReplaysStagesThatDifferAndNamesAStuckRecv) {
  Machine machine({pipelined_step});
  machine.prepare(kProgram, {.timeout_seconds = 2});
  on_each_rank(kProgram, [&](int rank) {
    const auto device = machine.open(rank);
    float result = 0;
    for (int n = 1; n <= 4; ++n) {
      feed(*device, rank, n);
      device->call(0, device->collectives());
      device->read(kResult, &result, sizeof(result));
      EXPECT_EQ(result, n * n * (n + 1));
    }
    if (rank != 1) return;
    device->call(0, device->collectives());
    EXPECT_THAT([&] { device->read(0, nullptr, 0); },
                ThrowsMessage<Error>(HasSubstr("device 1 waited 2 s for recv over x")));
    machine.abort();
  });
}

TEST(Step, NeverFillsTheQueueBehindAStuckCollective) {
  int launches = 0;
  Machine machine({[&](Worker& device, Collectives& collectives) {
    sound_step(device, collectives);
    for (; launches < 1024; ++launches)
      launch_multiply(device, kInput, device.at<float>(kInput), kAside);
  }});
  machine.prepare(kProgram, {.timeout_seconds = 1});
  const auto device = machine.open(0);
  EXPECT_THAT([&] { device->call(0, device->collectives()); },
              ThrowsMessage<Error>(HasSubstr("all_reduce over x")));
  EXPECT_LT(launches, 512);
  machine.abort();
}

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void check_trace(int rank, Device& device) {
  using enum Interval::Activity;
  for (int n = 1; n <= 2; ++n) {
    feed(device, rank, n);
    const int64_t start = now();
    device.call(0, device.collectives());
    std::vector<Interval> intervals = device.take_intervals();
    const int64_t end = now();
    std::ranges::stable_sort(intervals, {}, &Interval::activity);
    std::vector<std::pair<Interval::Activity, std::string_view>> names;
    for (const Interval& interval : intervals) {
      names.emplace_back(interval.activity, interval.label);
      EXPECT_TRUE(start <= interval.begin && interval.begin <= interval.end && interval.end <= end);
    }
    using ::testing::Pair;
    ASSERT_THAT(names, ElementsAre(Pair(compute, "before"), Pair(compute, "meanwhile"),
                                   Pair(compute, "after"), Pair(wait, "meanwhile"),
                                   Pair(exchange, "sums")));
    const Interval &before = intervals[0], &after = intervals[2], &sums = intervals[4];
    EXPECT_LE(before.begin, sums.begin);
    EXPECT_LE(sums.end, after.begin);
  }
}

TEST(Step, IsTracedOnBothStreams) {
  run_with_nccl(kProgram, {.graphs = false, .trace = true}, sound_step, check_trace);
  run_through_host(kProgram, {.graphs = false, .trace = true}, sound_step, check_trace);
}

/// The sound step on two groups, each of which is waited for by its mark.
void marked_step(Worker& device, Collectives& collectives) {
  // Nothing has been started or marked in this call, whatever the last one left.
  collectives.mark(1, 0);
  collectives.wait_for(0);
  collectives.wait_for(2);
  launch_multiply(device, kInput, &device.scalars()->step, kFirst);
  launch_multiply(device, kInput, device.at<float>(kInput), kSecond);
  for (const int group : {0, 1}) {
    auto* data = device.at<float>(group == 0 ? kFirst : kSecond);
    collectives.all_reduce(group, Type::f32, Reduction::sum, data, data, 1);
    collectives.mark(group, group);
    collectives.mark(group, 2);
  }
  collectives.wait_for(0);
  launch_multiply(device, kFirst, device.at<float>(kFirst), kAside);
  collectives.wait_for(1);
  launch_multiply(device, kFirst, device.at<float>(kSecond), kResult);
  collectives.wait();
}

Program with_two_groups() {
  Program program = kProgram;
  program.groups = {{0}, {0}};
  program.marks = 3;
  return program;
}

TEST(Step, WaitsForMarksInGraphsAndThroughTheHost) {
  run_with_nccl(with_two_groups(), {}, marked_step, take_steps);
  run_through_host(with_two_groups(), {.graphs = false}, marked_step, take_steps);
}

TEST(Step, IsTracedOnEachCommunicatorsStream) {
  const auto check_streams = [](int rank, Device& device) {
    feed(device, rank, 1);
    device.call(0, device.collectives());
    std::vector<int> streams;
    int waits = 0;
    for (const Interval& interval : device.take_intervals()) {
      if (interval.activity == Interval::Activity::exchange) streams.push_back(interval.stream);
      if (interval.activity == Interval::Activity::wait) ++waits;
    }
    EXPECT_THAT(streams, ElementsAre(0, 1));
    EXPECT_EQ(waits, 3);
  };
  run_with_nccl(with_two_groups(), {.graphs = false, .trace = true}, marked_step, check_streams);
}

TEST(HostExchange, CarriesMoreThanAPiece) {
  constexpr int64_t kCount = (HostExchanges::kPieceBytes / 2 / 8) + 3, kBytes = 2 * kCount * 8;
  Program program = kProgram;
  program.arena_bytes = 2 * kBytes;
  run_through_host(program, {.graphs = false}, sound_step, [](int rank, Device& device) {
    std::vector<int64_t> values(2 * kCount), expected(2 * kCount);
    std::iota(values.begin(), values.end(), rank * 2 * kCount);
    std::iota(expected.begin(), expected.begin() + kCount, rank * kCount);
    std::iota(expected.begin() + kCount, expected.end(), (2 + rank) * kCount);
    device.write(0, values.data(), kBytes);
    device.collectives().all_to_all(0, Type::i64, device.address(0), device.address(kBytes),
                                    kCount);
    device.collectives().wait();
    device.read(kBytes, values.data(), kBytes);
    EXPECT_TRUE(values == expected);
  });
}

class StepFault : public ::testing::Test {
 protected:
  StepFault() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void run(const FunctionBody& step, const RunSettings& settings = {}) {
    run_with_nccl(kProgram, settings, step, [](int rank, Device& device) {
      for (int n = 1; n <= 3; ++n) {
        feed(device, rank, n);
        device.call(0, device.collectives());
        device.read(0, nullptr, 0);
      }
    });
  }

  /// A sound step, but for what it does when it is captured.
  static FunctionBody under_capture(const FunctionBody& instead) {
    return [instead](Worker& device, Collectives& collectives) {
      thread_local int calls = 0;
      ++calls == 2 ? instead(device, collectives) : sound_step(device, collectives);
    };
  }
};

TEST_F(StepFault, MissingWaitForTheExchangeStream) {
  const auto waits_too_late = [](Worker& device, Collectives& collectives) {
    start_sums(device, collectives);
    launch_multiply(device, kFirst, device.at<float>(kSecond), kResult);
    collectives.wait();
  };
  EXPECT_DEATH(run(waits_too_late, {.graphs = false}), "a wait for an event is missing");
  EXPECT_DEATH(run(under_capture(waits_too_late)), "a wait for an event is missing");
}

TEST_F(StepFault, InputReusedWhileNcclReadsIt) {
  const auto step = [](Worker& device, Collectives& collectives) {
    collectives.all_gather(0, Type::f32, device.at<float>(kFirst), device.at<float>(kResult), 1);
    launch_multiply(device, kInput, device.at<float>(kInput), kFirst);
    collectives.wait();
  };
  EXPECT_DEATH(run(step), "a wait for an event is missing");
}

TEST_F(StepFault, ScalarFrozenIntoAGraph) {
  const auto with_rate = [](float decay) {
    return [decay](Worker& device, Collectives&) {
      thread_local float rate = 1;
      device.launch(scale, Grid{1, 1}, device.at<float>(kInput), rate *= decay,
                    device.at<float>(kResult));
    };
  };
  run(with_rate(1));
  run(with_rate(0.75), {.graphs = false});
  EXPECT_DEATH(run(with_rate(0.5)), "the graph freezes a value that changes");
}

TEST_F(StepFault, CaptureThatAllocatesOrIsLeftUnjoined) {
  void* memory = nullptr;
  EXPECT_DEATH(run(under_capture([&](Worker&, Collectives&) { cudaMalloc(&memory, 4); })),
               "illegal capture: allocating");
  EXPECT_DEATH(run(under_capture(start_sums)), "cannot capture the step .* 904");
}

TEST_F(StepFault, FailureDuringCaptureStopsEveryDevice) {
  Machine machine({under_capture([](Worker& device, Collectives& collectives) {
    start_sums(device, collectives);
    if (device.index(0) == 1) throw Error("stopped on purpose");
    collectives.wait();
  })});
  machine.prepare(kProgram, {});
  on_each_rank(kProgram, [&](int rank) {
    const auto device = machine.open(rank);
    EXPECT_THAT([&] { take_steps(rank, *device); }, ThrowsMessage<Error>(HasSubstr("stopped")));
    machine.abort();
  });
}

}  // namespace
}  // namespace meshc::runtime::cuda
