#include "runtime/training/stepper.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "kernels/random.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/random.h"
#include "runtime/client/batches.h"
#include "runtime/collectives/counting.h"
#include "runtime/engine/overflow.h"

namespace meshc::runtime {
namespace {

void check_finite(const StepResult& result, const Program& program) {
  if (std::isfinite(result.loss) && std::isfinite(result.grad_norm)) return;
  std::string remedy = result.step == 1 ? "check the model, its initial weights and the data"
                                        : "try a lower --lr or more --warmup-steps";
  if (program.scales_loss) {
    remedy = fmt::format("a value may be over {}, so rebuild with {} bf16; if that fails too, {}",
                         kF16Range,
                         program.precision == "f16" ? "--precision" : "--reduce-precision", remedy);
  }
  throw Divergence(fmt::format(
      "the {} is not finite at step {} (loss {}, grad_norm {}), so that step was not saved; {}",
      std::isfinite(result.loss) ? "gradient" : "loss", result.step, result.loss, result.grad_norm,
      remedy));
}

}  // namespace

Stepper::Stepper(Engine& engine, const Options& options, const Dataset* data)
    : engine_(engine),
      program_(engine.program()),
      options_(options),
      data_(data),
      loss_(*find_output(function_named(program_, kStepFunction), Output::Kind::loss)),
      grad_norm_(*find_output(function_named(program_, kStepFunction), Output::Kind::grad_norm)),
      lanes_(engine.devices().count()) {}

StepResult Stepper::take(int64_t step, LossScale& scale) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  engine_.world().report_step(step);
  StepResult result{.step = step,
                    .learning_rate = learning_rate(options_.schedule, step, options_.steps)};
  // All devices hold the same results, so all processes decide alike without a word.
  const auto has_overflowed = [&] {
    return program_.scales_loss && std::isfinite(result.loss) && !std::isfinite(result.grad_norm);
  };
  do {
    result.loss_scale = program_.scales_loss ? scale.value : 1;
    engine_.run(kStepFunction, [&](Invocation& call) { attempt(result, call); });
  } while (has_overflowed() && scale.halve());
  check_finite(result, program_);
  if (program_.scales_loss) scale.count_good_step();
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

void Stepper::attempt(StepResult& result, Invocation& call) {
  const int index = call.rank() - engine_.devices().first_rank();
  Lane& lane = lanes_[index];
  if (data_ != nullptr && lane.fed_step != result.step) bind_batch(call, result.step);
  if (!options_.stats.empty() && !lane.stats) {
    lane.stats = start_and_count(call, scalars_for(result));
  } else {
    call.start(scalars_for(result));
  }
  if (data_ != nullptr && result.step < options_.steps) prefetch(lane, call, result.step + 1);
  // Every device reads, and so waits, so that one's fault surfaces in the step that caused it.
  const float loss = call.read_scalar(loss_);
  if (index != 0) return;
  result.loss = loss;
  result.grad_norm = call.read_scalar(grad_norm_);
}

void Stepper::bind_batch(Invocation& call, int64_t step) const {
  try {
    feed(call, *data_, step);
  } catch (const Error&) {
    // A rank that fails ends its peers, and rank 0 may not yet have logged the previous step.
    engine_.world().wait_for_step(step);
    throw;
  }
}

void Stepper::prefetch(Lane& lane, Invocation& call, int64_t step) const {
  try {
    feed(call, *data_, step);
    lane.fed_step = step;
  } catch (const Error&) {
    // The running step is not at fault. The next one will feed again, and fail then.
    lane.fed_step = 0;
  }
}

StepScalars Stepper::scalars_for(const StepResult& result) const {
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
  std::ranges::copy(options_.optimizer_settings, std::begin(scalars.settings));
  return scalars;
}

DeviceStats Stepper::start_and_count(Invocation& call, const StepScalars& scalars) const {
  Device& device = call.device();
  CountingCollectives counting(program_, device.collectives());
  call.start(scalars, counting);
  return {call.rank(), device.allocated_bytes(), device.measure_gpu_bytes(), counting.counts()};
}

/// The stages of a pipeline differ, and `meshc check` reports the busiest.
std::string Stepper::stats() const {
  const auto exchanged = [](const Lane& lane) { return lane.stats->bytes_exchanged(); };
  return stats_text(program_.mesh, *std::ranges::max_element(lanes_, {}, exchanged)->stats);
}

}  // namespace meshc::runtime
