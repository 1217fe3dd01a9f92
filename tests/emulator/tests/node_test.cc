// Start-up, copies and failures of the CUDA runtime.
#include "runtime/engine/cuda/node.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <future>
#include <numeric>
#include <string>
#include <vector>

#include "tests/emulator/machine.h"

namespace meshc::runtime::cuda {
namespace {

using emulator::settings;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

auto throws(const std::string& cause, const std::string& remedy) {
  return ::testing::ThrowsMessage<Error>(
      AllOf(HasSubstr(cause), HasSubstr(remedy), Not(HasSubstr("\n"))));
}

void sum_one_float(Gpu& gpu, Collectives& collectives) {
  collectives.all_reduce(0, Type::f32, Reduction::sum, gpu.arena(), gpu.arena(), 1);
  collectives.wait();
}

class CudaNode : public ::testing::Test {
 protected:
  void TearDown() override { settings() = {}; }

  auto preparing() {
    return [this] { Node({sum_one_float}, nullptr).prepare(program_, {}); };
  }

  static auto stepping(Node& node, int rank) {
    return [&node, rank] {
      const auto device = node.open(rank);
      device->call(0, device->collectives());
      float sum = 0;
      device->read(0, &sum, sizeof(sum));
    };
  }

  Program program_{.mesh = {{"x", 2}}, .arena_bytes = 256, .groups = {{0}}, .arch = "sm_90"};
};

TEST_F(CudaNode, ExplainsAMissingOrOldDriver) {
  settings().driver_version = 0;
  EXPECT_THAT(preparing(), throws("no NVIDIA driver", "--target cpu"));
  settings().driver_version = 11080;
  EXPECT_THAT(preparing(), throws("is for CUDA 11", "update the NVIDIA driver"));
}

TEST_F(CudaNode, ExplainsTooFewGpus) {
  settings().gpus = 0;
  EXPECT_THAT(preparing(), throws("none is visible", "CUDA_VISIBLE_DEVICES"));
  settings().gpus = 1;
  EXPECT_THAT(preparing(), throws("needs 2 GPUs, and this process sees 1", "--mesh"));
}

TEST_F(CudaNode, RefusesOnlyGpusThatCannotRunTheKernels) {
  settings().capability = 86;
  EXPECT_THAT(preparing(), throws("built for sm_90", "--arch sm_86"));
  settings().capability = 103;
  for (const char* arch : {"sm_90", "sm_100f", "sm_103a"}) {
    program_.arch = arch;
    EXPECT_NO_THROW(preparing()());
  }
  for (const char* arch : {"sm_90f", "sm_100a", "sm_120"}) {
    program_.arch = arch;
    EXPECT_THAT(preparing(), throws(arch, "--arch sm_103"));
  }
}

TEST_F(CudaNode, ExplainsTooLittleMemory) {
  settings().memory_bytes = int64_t{16} << 30;
  program_.arena_bytes = (int64_t{20} << 30) - Products::kWorkspaceBytes;
  program_.groups = {};
  EXPECT_THAT(preparing(), throws("16.00 GiB free of 16.00 GiB, and the program needs 20.00 GiB",
                                  "more devices"));
}

TEST_F(CudaNode, ExplainsMemoryThatWouldDoWithoutNccl) {
  settings().memory_bytes = int64_t{1} << 30;
  program_.arena_bytes = (int64_t{1} << 29) - Products::kWorkspaceBytes;
  EXPECT_THAT(preparing(),
              throws("0.36 GiB free of 1.00 GiB, and the program needs 0.50 GiB", "more devices"));
}

TEST_F(CudaNode, RefusesAnOldNcclOnlyIfItIsUsed) {
  settings().nccl_version = 22703;
  EXPECT_NO_THROW(preparing()());
  settings().nccl_version = 22702;
  EXPECT_THAT(preparing(),
              throws("NCCL 2.27.3 or later, and has loaded NCCL 2.27.2", "LD_LIBRARY_PATH"));
  program_.groups = {};
  EXPECT_NO_THROW(preparing()());
}

TEST_F(CudaNode, LoadsEagerlyForSeveralGpusUnlessTheUserHasChosen) {
  const auto loading_for = [](const Mesh& mesh) -> std::string {
    Node({sum_one_float}, nullptr).set_environment({.mesh = mesh});
    const char* value = std::getenv("CUDA_MODULE_LOADING");
    return value == nullptr ? "unset" : value;
  };
  setenv("CUDA_MODULE_LOADING", "LAZY", 1);
  EXPECT_EQ(loading_for(program_.mesh), "LAZY");
  unsetenv("CUDA_MODULE_LOADING");
  EXPECT_EQ(loading_for({}), "unset");
  EXPECT_EQ(loading_for(program_.mesh), "EAGER");
}

/// The first of two ranks on one host. The second takes another GPU.
struct FirstOfTwo final : World {
  int process() const override { return 0; }
  int processes() const override { return 2; }
  int local_processes() const override { return 2; }
  std::vector<std::string> exchange(std::string_view /*purpose*/, std::string_view text) override {
    return {std::string(text), 'f' + std::string(text.substr(1))};
  }
  void report_progress() override {}
};

TEST_F(CudaNode, NamesSlurmsFlagsWhenARankIsConfinedToItsGpu) {
  FirstOfTwo world;
  const auto connect = [&] { Node({sum_one_float}, nullptr).prepare(program_, {.world = &world}); };
  settings().confined = true;
  settings().gpus = 1;
  EXPECT_THAT(connect,
              throws("NCCL cannot connect", "--gpus-per-node in place of --gpus-per-task"));
  settings().gpus = 2;
  EXPECT_THAT(connect, ::testing::ThrowsMessage<Error>(Not(HasSubstr("Slurm"))));
}

TEST_F(CudaNode, RunsItsChecksOnEachGpuAndStopsAtOneThatFails) {
  const SelfCheck check = [](cudaStream_t stream, const kernels::cuda::OtherAttention&) {
    ASSERT_EQ(cudaStreamQuery(stream), cudaSuccess);
    if (emulator::current_gpu() == 1) throw Error("GPU 1 is wrong; replace it");
  };
  EXPECT_THAT([&] { Node({sum_one_float}, nullptr, {check}).prepare(program_, {}); },
              throws("GPU 1 is wrong", "replace it"));
}

TEST_F(CudaNode, DescribesItsGpusAndLibraries) {
  settings().driver_version = 14020;
  Node node({sum_one_float}, nullptr);
  node.prepare(program_, {});
  EXPECT_EQ(node.describe_device(1), "GPU 1 (emulated GPU, sm_90, 80 GiB) at ffff:01:00.0");
  const std::string nccl = std::to_string(NCCL_MAJOR) + '.' + std::to_string(NCCL_MINOR) + '.' +
                           std::to_string(NCCL_PATCH);
  EXPECT_THAT(node.describe_libraries(),
              AllOf(HasSubstr("a driver for CUDA 14.2"), HasSubstr("NCCL " + nccl)));
  Node single({sum_one_float}, nullptr);
  single.prepare({.arena_bytes = 256, .arch = "sm_90"}, {});
  EXPECT_THAT(single.describe_libraries(), HasSubstr("NCCL not used"));
}

TEST_F(CudaNode, CopiesMoreThanTheStagingBufferHolds) {
  std::vector<int32_t> values((Gpu::kStagingBytes / 2) + 5);
  std::iota(values.begin(), values.end(), 0);
  const int64_t bytes = std::ssize(values) * sizeof(int32_t);
  Node node({sum_one_float}, nullptr);
  node.prepare({.arena_bytes = bytes, .arch = "sm_90"}, {});
  const auto device = node.open(0);
  device->write(0, values.data(), 12);
  device->write(12, &values[3], bytes - 12);
  std::vector<int32_t> copied(values.size() - 1);
  device->read(4, copied.data(), bytes - 4);
  EXPECT_TRUE(std::equal(copied.begin(), copied.end(), values.begin() + 1));
  EXPECT_EQ(device->allocated_bytes(), bytes);
}

TEST_F(CudaNode, GivesUpOnAPeerAtTheDeadline) {
  Node node({sum_one_float}, nullptr);
  node.prepare(program_, {.timeout_seconds = 1});
  EXPECT_THAT(stepping(node, 1), throws("device 1 waited 1 s for all_reduce over x", "--timeout"));
  node.abort();
}

TEST_F(CudaNode, ReportsAnAsynchronousError) {
  Node node({sum_one_float}, nullptr);
  node.prepare(program_, {});
  settings().links_down = true;
  EXPECT_THAT(stepping(node, 0), throws("NCCL cannot communicate", "NCCL_DEBUG"));
}

TEST_F(CudaNode, AbortReleasesAWaitingDevice) {
  std::promise<void> queued;
  const auto step = [&](Gpu& gpu, Collectives& collectives) {
    sum_one_float(gpu, collectives);
    queued.set_value();
  };
  Node node({step}, nullptr);
  node.prepare(program_, {});
  auto waiting = std::async(std::launch::async, stepping(node, 0));
  queued.get_future().wait();
  node.abort();
  EXPECT_THAT([&] { waiting.get(); }, throws("stopped", "another device failed"));
}

}  // namespace
}  // namespace meshc::runtime::cuda
