// Runs the conformance suite of all back ends on NCCL, and on the staging through the host.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "runtime/base/types.h"
#include "tests/emulator/tests/worlds.h"
#include "tests/runtime/collectives/conformance.h"

namespace meshc::runtime::test {
namespace {

constexpr int64_t kBufferBytes = 1 << 20;

/// Carries the suite's host buffers through the arena.
class HostCollectives final : public Collectives {
 public:
  HostCollectives(const Program& program, int rank, Device& device)
      : program_(program),
        rank_(rank),
        device_(device),
        in_(device.address(0)),
        out_(device.address(kBufferBytes)) {}

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override {
    upload(type, in, count).all_reduce(group, type, reduction, in_, in == out ? in_ : out_, count);
    download(type, out, count, in == out ? 0 : kBufferBytes);
  }
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override {
    upload(type, in, count).all_gather(group, type, in_, out_, count);
    download(type, out, count * size(group));
  }
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override {
    const int64_t offset = result_offset(group, type, {in, out, count}, 0);
    upload(type, in, count * size(group))
        .reduce_scatter(group, type, in_, device_.address(offset), count);
    download(type, out, count, offset);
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
  void send(int group, Type type, const void* in, int64_t count, int target) override {
    upload(type, in, count).send(group, type, in_, count, target);
    device_.collectives().wait();
  }
  void recv(int group, Type type, void* out, int64_t count, int source) override {
    device_.collectives().recv(group, type, out_, count, source);
    download(type, out, count);
  }
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override {
    std::vector<Summand> moved;
    for (int64_t offset = 0; const auto [data, count] : bucket) {
      device_.write(offset, data, count * size_of(type));
      moved.push_back({device_.address(offset), count});
      offset += count * size_of(type);
    }
    device_.collectives().sum_bucket(group, type, moved);
    for (int64_t offset = 0; const auto [data, count] : bucket) {
      download(type, data, count, offset);
      offset += count * size_of(type);
    }
  }
  void gather_bucket(int group, Type type, std::span<const Transfer> bucket) override {
    carry_bucket(&Collectives::gather_bucket, group, type, bucket, 1, size(group));
  }
  void scatter_bucket(int group, Type type, std::span<const Transfer> bucket) override {
    carry_bucket(&Collectives::scatter_bucket, group, type, bucket, size(group), 1);
  }
  void mark(int group, int slot) override { device_.collectives().mark(group, slot); }
  void wait_for(int slot) override { device_.collectives().wait_for(slot); }

 private:
  /// Of a tensor whose input lies at `offset`. A reduce-scatter in place stays so.
  int64_t result_offset(int group, Type type, const Transfer& tensor, int64_t offset) const {
    const int64_t own =
        group_index(program_.mesh, program_.groups[group], rank_) * tensor.count * size_of(type);
    const bool in_place = tensor.out == static_cast<const std::byte*>(tensor.in) + own;
    return offset + (in_place ? own : kBufferBytes);
  }

  void carry_bucket(decltype(&Collectives::gather_bucket) call, int group, Type type,
                    std::span<const Transfer> bucket, int in_blocks, int out_blocks) {
    std::vector<Transfer> moved;
    std::vector<int64_t> results;
    for (int64_t offset = 0; const Transfer& tensor : bucket) {
      const int64_t bytes = tensor.count * size_of(type);
      device_.write(offset, tensor.in, in_blocks * bytes);
      results.push_back(out_blocks == 1 ? result_offset(group, type, tensor, offset)
                                        : offset + kBufferBytes);
      moved.push_back({device_.address(offset), device_.address(results.back()), tensor.count});
      offset += size(group) * bytes;
    }
    (device_.collectives().*call)(group, type, moved);
    std::ranges::fill(moved, Transfer{});
    for (size_t i = 0; i < bucket.size(); ++i) {
      download(type, bucket[i].out, out_blocks * bucket[i].count, results[i]);
    }
  }

  int size(int group) const { return group_size(program_.mesh, program_.groups[group]); }

  Collectives& upload(Type type, const void* in, int64_t count) {
    device_.write(0, in, count * size_of(type));
    return device_.collectives();
  }
  void download(Type type, void* out, int64_t count, int64_t offset = kBufferBytes) {
    device_.collectives().wait();
    device_.read(offset, out, count * size_of(type));
  }

  const Program& program_;
  int rank_;
  Device& device_;
  void *in_, *out_;
};

Launch launch(decltype(cuda::run_with_nccl)* run) {
  return [run](Program program, const DeviceBody& body) {
    program.arch = "sm_90";
    program.arena_bytes = 2 * kBufferBytes;
    run(program, {.graphs = false}, nullptr, [&](int rank, Device& device) {
      HostCollectives collectives(program, rank, device);
      body(rank, collectives);
    });
  };
}

INSTANTIATE_TEST_SUITE_P(Nccl, Conformance, testing::Values(launch(cuda::run_with_nccl)));
INSTANTIATE_TEST_SUITE_P(Staged, Conformance, testing::Values(launch(cuda::run_through_host)));

}  // namespace
}  // namespace meshc::runtime::test
