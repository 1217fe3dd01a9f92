// Runs the conformance suite of all back ends on NCCL.
#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "runtime/cuda/target.cuh"
#include "runtime/types.h"
#include "tests/runtime/collectives/conformance.h"

namespace meshc::runtime::test {
namespace {

constexpr int64_t kBufferBytes = 1 << 20;

/// Carries the suite's host buffers through the arena.
class HostCollectives final : public Collectives {
 public:
  HostCollectives(const Program& program, Device& device, std::byte* arena)
      : program_(program), device_(device), in_(arena), out_(arena + kBufferBytes) {}

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override {
    upload(type, in, count).all_reduce(group, type, reduction, in_, in == out ? in_ : out_, count);
    device_.read(in == out ? 0 : kBufferBytes, out, count * size_of(type));
  }
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override {
    upload(type, in, count).all_gather(group, type, in_, out_, count);
    download(type, out, count * size(group));
  }
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override {
    upload(type, in, count * size(group)).reduce_scatter(group, type, in_, out_, count);
    download(type, out, count);
  }
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override {
    upload(type, in, count * size(group)).all_to_all(group, type, in_, out_, count);
    download(type, out, count * size(group));
  }
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override {
    upload(type, in, count).permute(group, type, in_, out_, count, source, target);
    download(type, out, count);
  }

 private:
  int size(int group) const { return group_size(program_.mesh, program_.groups[group]); }

  Collectives& upload(Type type, const void* in, int64_t count) {
    device_.write(0, in, count * size_of(type));
    return device_.collectives();
  }
  void download(Type type, void* out, int64_t count) {
    device_.read(kBufferBytes, out, count * size_of(type));
  }

  const Program& program_;
  Device& device_;
  std::byte *in_, *out_;
};

void run_devices(Program program, const DeviceBody& body) {
  program.arch = "sm_90";
  program.arena_bytes = 2 * kBufferBytes;
  // Only a step learns where the arena is.
  static thread_local std::byte* arena = nullptr;
  cuda::Machine machine(
      [](cuda::Worker& device, Collectives&) { arena = device.at<std::byte>(0); });
  machine.prepare(program, {});
  std::vector<std::thread> threads(device_count(program.mesh));
  for (int rank = 0; rank < std::ssize(threads); ++rank) {
    threads[rank] = std::thread([&, rank] {
      const auto device = machine.open(rank);
      device->step(device->collectives());
      HostCollectives collectives(program, *device, arena);
      body(rank, collectives);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

INSTANTIATE_TEST_SUITE_P(Nccl, Conformance, testing::Values(Launch(run_devices)));

}  // namespace
}  // namespace meshc::runtime::test
