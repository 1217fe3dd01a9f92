#include "runtime/training/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>
#include <sstream>
#include <utility>

#include "runtime/base/files/json.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/mesh.h"
#include "runtime/base/together.h"

namespace meshc::runtime {
namespace {

using Activity = Interval::Activity;

/// Of all ranks together: some 40 MB, which a browser opens quickly.
constexpr int64_t kMostIntervals = 250'000;
constexpr int kComputeTrack = 0;
constexpr int kCommunicationTrack = 1;

std::string name_of_rank(const Mesh& mesh, int rank) {
  std::vector<std::string> places;
  for (const int coordinate : coordinates(mesh, rank)) {
    places.push_back(fmt::format("{}={}", mesh[places.size()].name, coordinate));
  }
  if (places.empty()) return "rank 0";
  return fmt::format("rank {} ({})", rank, fmt::join(places, ", "));
}

std::string naming_event(const char* kind, int rank, int track, const std::string& name) {
  return fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}}}})", kind,
                     rank, track, json_string(name));
}

std::string interval_event(const Interval& interval, int rank, int64_t step, int64_t origin) {
  const bool is_wait = interval.activity == Activity::wait;
  const bool is_exchange = interval.activity == Activity::exchange;
  return fmt::format(
      R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
      R"("args":{{"step":{}}}}})",
      json_string(std::string(is_wait ? "wait: " : "") + interval.label),
      is_wait ? "wait" : (is_exchange ? "communication" : "compute"), rank,
      is_exchange ? kCommunicationTrack + interval.stream : kComputeTrack,
      (interval.begin - origin) / 1e3, (interval.end - interval.begin) / 1e3, step);
}

/// Every process's numbers, in their order.
std::vector<int64_t> gather(World& world, const std::vector<int64_t>& own) {
  const std::string text = fmt::format("{}", fmt::join(own, " "));
  const std::vector<std::string> texts = world.exchange("gathering the trace", text);
  std::istringstream all(fmt::format("{}", fmt::join(texts, " ")));
  return {std::istream_iterator<int64_t>(all), {}};
}

}  // namespace

Trace::Trace(const Program& program, DeviceThreads& devices, World& world)
    : program_(program),
      devices_(devices),
      world_(world),
      lanes_(devices.count(), Lane{.room = kMostIntervals / device_count(program.mesh)}) {
  devices.run([](int /*rank*/, Device& device) { device.take_intervals(); });
}

void Trace::collect(int64_t step) {
  devices_.run([&](int rank, Device& device) {
    Lane& lane = lanes_[rank - devices_.first_rank()];
    std::vector<Interval> intervals = device.take_intervals();
    // The first step warms up, so it is summarised only if there is no other.
    if (collected_steps_ == 1) lane.compute_nanoseconds = lane.wait_nanoseconds = 0;
    for (const auto& [activity, label, begin, end, stream] : intervals) {
      if (activity == Activity::compute) lane.compute_nanoseconds += end - begin;
      if (activity == Activity::wait) lane.wait_nanoseconds += end - begin;
    }
    lane.room -= std::max<int64_t>(std::ssize(intervals), 1);
    if (lane.room >= 0 || lane.steps.empty()) lane.steps.push_back({step, std::move(intervals)});
  });
  ++collected_steps_;
  last_step_ = step;
}

int64_t Trace::earliest_time() const {
  int64_t earliest = std::numeric_limits<int64_t>::max();
  for (const Lane& lane : lanes_) {
    for (const Interval& interval : lane.steps.front().intervals) {
      earliest = std::min(earliest, interval.begin);
    }
  }
  return std::ranges::min(gather(world_, {earliest}));
}

std::string Trace::events_of(int rank, int64_t origin) const {
  std::string text = rank == 0 ? "{\"traceEvents\":[\n" : ",\n";
  text += naming_event("process_name", rank, kComputeTrack, name_of_rank(program_.mesh, rank));
  const auto add = [&](const std::string& event) { text.append(",\n").append(event); };
  add(naming_event("thread_name", rank, kComputeTrack, "compute"));
  add(naming_event("thread_name", rank, kCommunicationTrack, "communication"));
  int named = 1;
  for (const Step& step : lanes_[rank - devices_.first_rank()].steps) {
    for (const Interval& interval : step.intervals) {
      for (; named <= interval.stream; ++named) {
        add(naming_event("thread_name", rank, kCommunicationTrack + named,
                         fmt::format("communication {}", named + 1)));
      }
      add(interval_event(interval, rank, step.number, origin));
    }
  }
  if (rank + 1 == device_count(program_.mesh)) text += "\n]}\n";
  return text;
}

std::unique_ptr<AtomicFile> Trace::stage(const std::string& path) const {
  const int64_t origin = earliest_time();
  std::string own;
  for (int i = 0; i < devices_.count(); ++i) own += events_of(devices_.first_rank() + i, origin);
  const std::vector<int64_t> sizes = gather(world_, {std::ssize(own)});
  int64_t position = 0, bytes = 0;
  for (int process = 0; process < world_.processes(); ++process) {
    if (process == world_.process()) position = bytes;
    bytes += sizes[process];
  }
  std::unique_ptr<AtomicFile> file = stage_together(world_, path, bytes);
  from_each(world_, "writing the trace", [&] {
    file->write_at(position, own);
    file->sync();
    return "";
  });
  return file;
}

std::string Trace::summary() const {
  const int64_t steps = std::max<int64_t>(collected_steps_ - 1, 1);
  const auto milliseconds_by_rank = [&](int64_t Lane::* total) {
    std::vector<int64_t> own(lanes_.size());
    std::ranges::transform(lanes_, own.begin(), total);
    std::vector<double> all;
    for (const int64_t nanoseconds : gather(world_, own)) all.push_back(nanoseconds / 1e6 / steps);
    return all;
  };
  const auto mean = [](const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / std::ssize(values);
  };
  const std::vector<double> computing = milliseconds_by_rank(&Lane::compute_nanoseconds);
  const std::vector<double> waiting = milliseconds_by_rank(&Lane::wait_nanoseconds);
  const auto slowest = static_cast<int>(std::ranges::max_element(computing) - computing.begin());
  const std::vector<Step>& drawn = lanes_[0].steps;
  return fmt::format(
      "trace of steps {} to {}; per step and rank, over steps {} to {}:\n"
      "  compute                {:.3f} ms\n"
      "  exposed communication  {:.3f} ms\n"
      "  slowest                {}, which computes for {:.3f} ms\n",
      drawn.front().number, drawn.back().number, last_step_ - steps + 1, last_step_,
      mean(computing), mean(waiting), name_of_rank(program_.mesh, slowest), computing[slowest]);
}

}  // namespace meshc::runtime
