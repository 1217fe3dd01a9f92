// Times meshc's collectives beside MPI's or Gloo's own, on f32, and prints a Markdown table:
//   ninja -C build bench_collectives && mpirun -np 2 build/bench_collectives gloo
// The two take turns, each figure is the median of its turns, and their results must be equal.
// meshc's run without the queue that overlaps them with computing, which either would need.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <fmt/format.h>
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "runtime/collectives/exchanger.h"
#include "runtime/collectives/links/gloo.h"
#include "runtime/collectives/links/mpi.h"
#include "runtime/launch/backends.h"
#include "runtime/launch/cluster.h"

namespace meshc::runtime {
namespace {

using Kind = Exchange::Kind;
using Runner = std::function<void(const Exchange&)>;

/// Of the larger of a call's two buffers.
constexpr std::array kSizes{4 << 10, 256 << 10, 16 << 20};
constexpr int kTurns = 9;

void run_on_mpi(const Exchange& call) {
  const int count = static_cast<int>(call.count);
  MPI_Comm all = MPI_COMM_WORLD;
  if (call.kind == Kind::all_reduce) {
    MPI_Allreduce(call.in, call.out, count, MPI_FLOAT, MPI_SUM, all);
  } else if (call.kind == Kind::all_gather) {
    MPI_Allgather(call.in, count, MPI_FLOAT, call.out, count, MPI_FLOAT, all);
  } else if (call.kind == Kind::reduce_scatter) {
    MPI_Reduce_scatter_block(call.in, call.out, count, MPI_FLOAT, MPI_SUM, all);
  } else {
    MPI_Alltoall(call.in, count, MPI_FLOAT, call.out, count, MPI_FLOAT, all);
  }
}

void add_floats(void* out, const void* a, const void* b, size_t count) {
  const auto* first = static_cast<const float*>(a);
  std::transform(first, first + count, static_cast<const float*>(b), static_cast<float*>(out),
                 std::plus());
}

Runner connect_gloo(World& world) {
  std::string folder = std::filesystem::temp_directory_path() / "meshc-XXXXXX";
  if (world.process() == 0 && mkdtemp(folder.data()) == nullptr)
    throw Error("cannot make " + folder);
  folder = world.exchange("Gloo's start-up", folder).front();
  const auto context =
      std::make_shared<gloo::rendezvous::Context>(world.process(), world.processes());
  gloo::rendezvous::FileStore store(folder);
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  context->connectFullMesh(store, device);
  world.exchange("Gloo's start-up", "");
  if (world.process() == 0) std::filesystem::remove_all(folder);
  return [context](const Exchange& call) {
    const auto with_buffers = [&]<class Options>(Options options) {
      options.setInput(static_cast<float*>(const_cast<void*>(call.in)),
                       call.count * (call.reads_blocks() ? context->size : 1));
      options.setOutput(static_cast<float*>(call.out),
                        call.count * (call.writes_blocks() ? context->size : 1));
      return options;
    };
    if (call.kind == Kind::all_reduce) {
      auto options = with_buffers(gloo::AllreduceOptions(context));
      options.setReduceFunction(add_floats);
      gloo::allreduce(options);
    } else if (call.kind == Kind::all_gather) {
      auto options = with_buffers(gloo::AllgatherOptions(context));
      gloo::allgather(options);
    } else {
      auto options = with_buffers(gloo::AlltoallOptions(context));
      gloo::alltoall(options);
    }
  };
}

/// The median microseconds of each runner's call.
std::array<double, 2> race(const std::array<Runner, 2>& runners, Kind kind, int bytes,
                           World& world) {
  const int count = bytes / 4 / world.processes() * world.processes();
  const int repeats = std::clamp((4 << 20) / bytes, 1, 20);
  std::vector<float> in(count);
  for (int i = 0; i < count; ++i) in[i] = static_cast<float>((i % 1001) + world.process());
  // Both write to one buffer, because the speed of a copy depends on its addresses.
  std::vector<float> out(count);
  const Exchange call{kind,       0,
                      Type::f32,  in.data(),
                      out.data(), kind == Kind::all_reduce ? count : count / world.processes()};
  std::array<std::vector<float>, 2> results;
  for (const int side : {0, 1}) {
    std::ranges::fill(out, 0);
    runners[side](call);
    results[side] = out;
  }
  if (results[0] != results[1])
    throw Error(fmt::format("the results of {} differ", kind_name(kind)));
  std::array<std::array<double, kTurns>, 2> times{};
  for (int turn = 0; turn < kTurns; ++turn) {
    for (const int side : {0, 1}) {
      // The first brings the ranks together.
      runners[side](call);
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < repeats; ++i) runners[side](call);
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      times[side][turn] = taken.count() / repeats;
    }
  }
  for (auto& each : times) std::ranges::sort(each);
  return {times[0][kTurns / 2], times[1][kTurns / 2]};
}

void compare(World& world) {
  const bool on_gloo = world.backend({0}) == Backend::gloo;
  std::vector<int> ranks(world.processes());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::set<int> peers(ranks.begin(), ranks.end());
  peers.erase(world.process());
  const std::unique_ptr<Link> link =
      on_gloo ? gloo_link(world, "127.0.0.1", peers) : mpi_link(/*may_spin=*/true);
  Exchanger ours(world, {{.link = link.get(), .ranks = ranks, .self = world.process()}});
  ours.set_urgent(true);
  const Runner run_ours = [&](const Exchange& call) {
    call.for_each_tensor([&](const Transfer& tensor) { ours.run(call, {&tensor, 1}); });
  };
  const std::array<Runner, 2> runners{run_ours, on_gloo ? connect_gloo(world) : run_on_mpi};
  std::string table = "| Microseconds, meshc's / the library's |";
  for (const int bytes : kSizes) table += fmt::format(" {} KiB |", bytes >> 10);
  table += "\n|---|---|---|---|";
  for (const Kind kind :
       {Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter, Kind::all_to_all}) {
    // Gloo's only reduce-scatter must be set up anew for each buffer, and overwrites it.
    if (on_gloo && kind == Kind::reduce_scatter) continue;
    table += fmt::format("\n| `{}` |", kind_name(kind));
    for (const int bytes : kSizes) {
      table += fmt::format(" {:.1f} |", fmt::join(race(runners, kind, bytes, world), " / "));
    }
  }
  if (world.process() == 0) fmt::print("{}\n", table);
  // No rank closes its connections while another uses them.
  world.exchange("the end of the benchmark", "");
}

}  // namespace
}  // namespace meshc::runtime

int main(int argc, char** argv) try {
  using namespace meshc::runtime;
  const std::optional<Launcher> launcher = find_launcher(std::getenv);
  if (!launcher || launcher->size < 2 || argc != 2) {
    fmt::print(stderr, "usage: mpirun -np RANKS {} mpi|gloo, on one host\n", argv[0]);
    return 2;
  }
  const Mesh mesh{{"x", launcher->size}};
  Cluster cluster(
      *launcher, choose_backends(argv[1], mesh, launcher, {.mpi = mpi_flavor(), .gloo = true}), {});
  cluster.discover_hosts();
  compare(cluster);
  cluster.finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
