// Runs the devices of a program on threads, as one process does or as several would.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/collectives/shared_memory.h"
#include "runtime/engine/cuda/target.cuh"

namespace meshc::runtime::cuda {

using RankBody = std::function<void(int rank, Device&)>;

inline void on_each_rank(const Program& program, const std::function<void(int rank)>& body) {
  // Two threads in std::terminate at once would lose the message that a death test looks for.
  const auto reporting = [&](int rank) {
    try {
      body(rank);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      std::abort();
    }
  };
  std::vector<std::thread> threads(device_count(program.mesh));
  for (int rank = 0; rank < std::ssize(threads); ++rank)
    threads[rank] = std::thread(reporting, rank);
  for (std::thread& thread : threads) thread.join();
}

inline void run_with_nccl(const Program& program, const RunSettings& settings,
                          const FunctionBody& step, const RankBody& body) {
  Machine machine({step});
  machine.prepare(program, settings);
  on_each_rank(program, [&](int rank) { body(rank, *machine.open(rank)); });
}

/// One of several alike processes, for which shared memory stands in for MPI.
class HostWorld final : public World {
 public:
  HostWorld(int rank, int count, SharedMemory& memory)
      : rank_(rank), count_(count), memory_(memory) {}

  int process() const override { return rank_; }
  int processes() const override { return count_; }
  std::vector<std::string> exchange(std::string_view /*purpose*/, std::string_view text) override {
    std::vector<std::string> texts(count_, std::string(text));
    return texts;
  }
  void report_progress() override {}
  Backend backend(const Axes& /*axes*/) const override { return Backend::mpi; }
  std::unique_ptr<Collectives> connect(const Program& /*program*/) override {
    return memory_.connect(rank_);
  }

 private:
  int rank_, count_;
  SharedMemory& memory_;
};

inline void run_through_host(const Program& program, const RunSettings& settings,
                             const FunctionBody& step, const RankBody& body) {
  SharedMemory memory(program, /*may_spin=*/false);
  std::vector<std::unique_ptr<Machine>> machines(device_count(program.mesh));
  on_each_rank(program, [&](int rank) {
    HostWorld world(rank, device_count(program.mesh), memory);
    RunSettings own = settings;
    own.world = &world;
    machines[rank] = std::make_unique<Machine>(std::initializer_list{step});
    machines[rank]->prepare(program, own);
    body(rank, *machines[rank]->open(rank));
  });
}

}  // namespace meshc::runtime::cuda
