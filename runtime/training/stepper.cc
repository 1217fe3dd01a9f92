#include "runtime/training/stepper.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "kernels/random.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/random.h"
#include "runtime/collectives/counting.h"
#include "runtime/training/overflow.h"

namespace meshc::runtime {
namespace {

/// A rank that fails ends its peers at once, and rank 0 may not yet have logged the last step.
constexpr std::chrono::milliseconds kPauseBeforeDataFault(500);

void check_finite(const StepResult& result, const Program& program) {
  if (std::isfinite(result.loss) && std::isfinite(result.grad_norm)) return;
  std::string remedy = result.step == 1 ? "check the model, its initial weights and the data"
                                        : "try a lower --lr or more --warmup-steps";
  if (program.scales_loss) {
    remedy = fmt::format("a value may be over {}, so rebuild with {} bf16; if that fails too, {}",
                         kF16Range,
                         program.precision == "f16" ? "--precision" : "--reduce-precision", remedy);
  }
  fail("the {} is not finite at step {} (loss {}, grad_norm {}), so that step was not saved; {}",
       std::isfinite(result.loss) ? "gradient" : "loss", result.step, result.loss, result.grad_norm,
       remedy);
}

}  // namespace

Stepper::Stepper(const Program& program, const Options& options, const Dataset* data,
                 DeviceThreads& devices, const World& world)
    : program_(program),
      options_(options),
      devices_(devices),
      has_peers_(world.processes() > 1),
      lanes_(devices.count()) {
  devices.run([&](int rank, Device& device) {
    Lane& lane = lanes_[rank - devices.first_rank()];
    lane.coordinates = coordinates(program.mesh, rank);
    if (data != nullptr) lane.feeder = std::make_unique<Feeder>(program, *data, rank, device);
  });
}

StepResult Stepper::take(int64_t step, LossScale& scale) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  StepResult result{.step = step,
                    .learning_rate = learning_rate(options_.schedule, step, options_.steps)};
  // All devices hold the same results, so all processes decide alike without a word.
  const auto has_overflowed = [&] {
    return program_.scales_loss && std::isfinite(result.loss) && !std::isfinite(result.grad_norm);
  };
  do {
    result.loss_scale = program_.scales_loss ? scale.value : 1;
    devices_.run([&](int rank, Device& device) { attempt(result, rank, device); });
  } while (has_overflowed() && scale.halve());
  check_finite(result, program_);
  if (program_.scales_loss) scale.count_good_step();
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

void Stepper::attempt(StepResult& result, int rank, Device& device) {
  Lane& lane = lanes_[rank - devices_.first_rank()];
  const StepScalars scalars = scalars_for(result, lane);
  device.write(0, &scalars, sizeof scalars);
  feed(lane, result.step);
  if (!options_.stats.empty() && !lane.stats) {
    lane.stats = step_and_count(rank, device);
  } else {
    device.step(device.collectives());
  }
  if (result.step < options_.steps) prefetch(lane, result.step + 1);
  // Every device reads, and so waits, so that one's fault surfaces in the step that caused it.
  float loss = 0;
  device.read(program_.loss_offset, &loss, sizeof loss);
  if (rank != devices_.first_rank()) return;
  result.loss = loss;
  device.read(program_.grad_norm_offset, &result.grad_norm, sizeof result.grad_norm);
}

void Stepper::feed(Lane& lane, int64_t step) const {
  if (!lane.feeder || lane.fed_step == step) return;
  try {
    lane.feeder->feed(step);
  } catch (const Error&) {
    if (has_peers_) std::this_thread::sleep_for(kPauseBeforeDataFault);
    throw;
  }
}

void Stepper::prefetch(Lane& lane, int64_t step) const {
  if (!lane.feeder) return;
  try {
    lane.feeder->feed(step);
    lane.fed_step = step;
  } catch (const Error&) {
    // The running step is not at fault. The next one will feed again, and fail then.
    lane.fed_step = 0;
  }
}

StepScalars Stepper::scalars_for(const StepResult& result, const Lane& lane) const {
  const uint64_t key =
      kernels::random_stream(stream_for(options_.seed, Purpose::step), result.step);
  StepScalars scalars{.random_key = static_cast<int64_t>(key),
                      .step = static_cast<float>(result.step),
                      .learning_rate = static_cast<float>(result.learning_rate),
                      .weight_decay = options_.weight_decay,
                      .clip_norm = options_.clip_norm,
                      .beta1 = options_.beta1,
                      .beta2 = options_.beta2,
                      .epsilon = options_.epsilon,
                      .loss_scale = result.loss_scale};
  std::ranges::copy(lane.coordinates, scalars.coordinate);
  return scalars;
}

DeviceStats Stepper::step_and_count(int rank, Device& device) const {
  CountingCollectives counting(program_, device.collectives());
  device.step(counting);
  return {rank, device.allocated_bytes(), device.measure_gpu_bytes(), counting.counts()};
}

/// The stages of a pipeline differ, and `meshc check` reports the busiest.
std::string Stepper::stats() const {
  const auto exchanged = [](const Lane& lane) { return lane.stats->bytes_exchanged(); };
  return stats_text(program_.mesh, *std::ranges::max_element(lanes_, {}, exchanged)->stats);
}

}  // namespace meshc::runtime
