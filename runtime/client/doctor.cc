#include "runtime/client/doctor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <map>
#include <vector>

#include "runtime/base/host_limits.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/pack.h"
#include "runtime/collectives/exchange.h"
#include "runtime/collectives/links/gloo.h"
#include "runtime/collectives/links/mpi.h"
#include "runtime/engine/device/device_threads.h"
#include "runtime/launch/backends.h"
#include "runtime/launch/binding.h"
#include "runtime/launch/failure_detection.h"
#include "runtime/launch/network.h"

namespace meshc::runtime {
namespace {

using Kind = Exchange::Kind;
constexpr std::array kKinds{Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter,
                            Kind::all_to_all, Kind::permute};

struct Size {
  int64_t bytes;  ///< Of the larger of a call's two buffers.
  int repeats;
};
constexpr std::array<Size, 4> kSizes{{{64, 21}, {16 << 10, 21}, {256 << 10, 9}, {4 << 20, 3}}};
constexpr int64_t kInput = 4096, kOutput = kInput + kSizes.back().bytes;

/// One collective on one device, whose results can be worked out from the members' indices.
struct Trial {
  Exchange call;
  int members, self;

  static int32_t input(int64_t member, int64_t i) {
    return static_cast<int32_t>(member + i % 1009);
  }

  int32_t output(int64_t i) const {
    const int64_t own_block = call.reads_blocks() ? self * call.count : 0;
    if (call.writes_blocks()) return input(i / call.count, own_block + (i % call.count));
    if (call.kind == Kind::permute) return input(call.source, i);
    const int64_t n = members;
    return static_cast<int32_t>((n * (n - 1) / 2) + (n * input(0, own_block + i)));
  }
};

/// The median of its times in seconds, or nothing if its results are wrong.
std::optional<double> measure(const Trial& trial, int repeats, Device& device) {
  const Exchange& call = trial.call;
  std::vector<int32_t> in(call.count * (call.reads_blocks() ? trial.members : 1));
  std::vector<int32_t> out(call.count * (call.writes_blocks() ? trial.members : 1), -1);
  for (int64_t i = 0; i < std::ssize(in); ++i) in[i] = Trial::input(trial.self, i);
  device.write(kInput, in.data(), 4 * std::ssize(in));
  device.write(kOutput, out.data(), 4 * std::ssize(out));
  std::vector<double> times(repeats);
  for (double& seconds : times) {
    const auto start = std::chrono::steady_clock::now();
    call.start_on(device.collectives());
    device.collectives().wait();
    device.read(kOutput, out.data(), 4);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  device.read(kOutput, out.data(), 4 * std::ssize(out));
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    if (out[i] != trial.output(i)) return std::nullopt;
  }
  std::ranges::sort(times);
  return times[repeats / 2];
}

class Doctor {
 public:
  Doctor(const Program& program, Target& target, World& world)
      : program_(program),
        target_(target),
        world_(world),
        devices_(target, world.process(), device_count(program.mesh) / world.processes()) {}

  void describe(const std::string& launcher) {
    std::vector<std::string> libraries{mpi_version(), gloo_version(), hwloc_version()};
    if (!target_.describe_libraries().empty()) libraries.push_back(target_.describe_libraries());
    say("launcher   {}\nprocesses  {}\nmesh       {}", launcher, world_.processes(),
        mesh_text(program_.mesh));
    // Hosts may differ in their libraries, and then each set has a line.
    std::map<std::string, std::vector<int>> users;
    for (int rank = 0; const std::string& set :
                       world_.exchange("--doctor", fmt::to_string(fmt::join(libraries, ", ")))) {
      users[set].push_back(rank++);
    }
    for (const auto& [set, ranks] : users) {
      say("libraries  {}{}", set, users.size() == 1 ? "" : " on " + name_ranks(ranks));
    }
    std::vector<std::string> rows(devices_.count());
    devices_.run([&](int rank, Device& /*device*/) {
      rows[rank - world_.process()] = fmt::format("{:>4}  {:<16}  {:<12}  {}", rank, host_name(),
                                                  allowed_cores(), target_.describe_device(rank));
    });
    say("\nrank  {:<16}  {:<12}  device", "host", "cores");
    for (const std::string& text : world_.exchange("--doctor", pack(rows))) {
      for (const std::string& row : unpack(text)) say("{}", row);
    }
  }

  void test(int group) {
    const Axes& axes = program_.groups[group];
    const MeshDimension& dimension = program_.mesh[axes[0]];
    const Backend backend = world_.backend(axes);
    say("\n{}:{} on {}\n{:<14}  {:>8}  {:>12}  {:>10}", dimension.name, dimension.size,
        name_of(backend == Backend::local && target_.has_nccl() ? Backend::nccl : backend),
        "collective", "bytes", "microseconds", "MB/s");
    for (const Kind kind : kKinds) {
      for (const Size& size : kSizes) time(group, kind, size);
    }
  }

  /// After the tests, since NCCL allocates for an all-to-all at its first use.
  void describe_memory() {
    devices_.run([&](int rank, Device& device) {
      const int64_t used = device.measure_gpu_bytes();
      if (rank != 0 || used == 0) return;
      say("\nBeside the arena, {:.2f} GiB of device 0's GPU are in use.",
          static_cast<double>(used - device.allocated_bytes()) / (1 << 30));
    });
  }

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    if (world_.process() != 0) return;
    std::puts(fmt::format(format, std::forward<Args>(args)...).c_str());
    std::fflush(stdout);
  }

 private:
  void time(int group, Kind kind, const Size& size) {
    const Axes& axes = program_.groups[group];
    const char* name = kind_name(kind);
    devices_.run([&](int rank, Device& device) {
      const int members = group_size(program_.mesh, axes);
      const int self = group_index(program_.mesh, axes, rank);
      Exchange call{.kind = kind,
                    .group = group,
                    .type = Type::i32,
                    .in = device.address(kInput),
                    .out = device.address(kOutput),
                    .source = (self + members - 1) % members,
                    .target = (self + 1) % members};
      const int64_t blocks = call.reads_blocks() || call.writes_blocks() ? members : 1;
      call.count = std::max<int64_t>(1, size.bytes / 4 / blocks);
      const int64_t bytes = call.count * blocks * 4;
      const std::optional<double> seconds = measure({call, members, self}, size.repeats, device);
      if (!seconds) {
        fail("{} of {} bytes over {} gave device {} wrong values; try another --backend", name,
             bytes, program_.mesh[axes[0]].name, rank);
      }
      if (rank != 0) return;
      say("{:<14}  {:>8}  {:>12.1f}  {:>10.1f}", name, bytes, *seconds * 1e6,
          static_cast<double>(bytes) / *seconds / 1e6);
    });
  }

  const Program& program_;
  Target& target_;
  World& world_;
  DeviceThreads devices_;
};

}  // namespace

void run_doctor(const Program& program, Target& target, const RunSettings& settings,
                const std::string& launcher) {
  Program tests{.mesh = program.mesh,
                .arena_bytes = kOutput + kSizes.back().bytes,
                .arch = program.arch,
                .cpu_features = program.cpu_features};
  for (int axis = 0; axis < std::ssize(program.mesh); ++axis) {
    if (program.mesh[axis].size > 1) tests.groups.push_back({axis});
  }
  target.prepare(tests, settings);
  Doctor doctor(tests, target, *settings.world);
  doctor.describe(launcher);
  for (int group = 0; group < std::ssize(tests.groups); ++group) doctor.test(group);
  doctor.describe_memory();
  settings.world->exchange("--doctor", "");
  doctor.say("\n{}", tests.groups.empty() ? "One device has no collectives to test."
                                          : "Every collective gave the right values.");
}

}  // namespace meshc::runtime
